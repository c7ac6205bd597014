"""Says what a file is when it is not a checkpoint."""

import re

from checkpoint_doctor.core.defects import Defect, Fault
from checkpoint_doctor.core.jsontext import decode_text
from checkpoint_doctor.core.text import printable, shorten
from checkpoint_doctor.formats.interface import Candidate
from checkpoint_doctor.formats.torch_archive import NO_DIRECTORY_SYMPTOM

_DOWNLOAD_AGAIN = "Download it again from the direct link, logged in if the repository is gated."
_EXPORT = "Open it with its own library and save the weights as safetensors."
_UNPACK = "Unpack it, and give the checkpoint inside."
# A pattern for the first bytes: (what it is, what to do)
_SIGNATURES = {
    b"\x89HDF\r\n\x1a\n": ("an HDF5 file, as Keras writes", _EXPORT),
    b"7z\xbc\xaf": ("a 7-Zip archive", _UNPACK),
    b"Rar!": ("a RAR archive", _UNPACK),
    rb"\x28\xb5\x2f\xfd": ("compressed with Zstandard", _UNPACK),
    b"PK\5\6": ("an empty zip archive", _DOWNLOAD_AGAIN),
    b"%PDF": ("a PDF document", _DOWNLOAD_AGAIN),
    b"\x89PNG": ("a PNG image", _DOWNLOAD_AGAIN),
    b"\xff\xd8\xff": ("a JPEG image", _DOWNLOAD_AGAIN),
    b"\x7fELF": ("a program or library", "Check the path."),
    b"/annex/objects/": ("a git-annex pointer", "Run `git annex get`."),
    b"(?s)....PTMF": ("a flatbuffer for PyTorch Mobile", "Give the TorchScript file."),
    rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x3a\x42]": (
        "an ONNX model",
        "Use ONNX's own tools, or give the checkpoint that it came from.",
    ),
    rb"[\x03-\x10](SGD|ASGD|N?R?Adam\w*|Ada(grad|delta)|RMSProp|Rprop|LBFGS)": (
        "the state of a TorchSharp optimizer other than SGD, Adam and AdamW, which is not read",
        "Give the module's file.",
    ),
}


def describe_impostor(candidate: Candidate) -> Defect:
    archive, head = candidate.archive, candidate.head
    if archive is not None and archive.lost_directory:
        return Defect(
            Fault.TRUNCATED,
            "The zip archive is cut short or damaged before any list of tensors, so none can be "
            f'named or saved. Loading fails with "{NO_DIRECTORY_SYMPTOM}".',
        )
    if archive is not None and candidate.has_record("version") and len(archive.records) < 4:
        return Defect(
            Fault.TRUNCATED,
            "This torch archive has no data.pkl and no tensors.",
            "Save it again, and see whether torch.save raises an error.",
        )
    if archive is not None:
        records = list(archive.records) or ["folders"]
        return _impostor("a zip archive", "Check the path.", " of {records}", records=records)
    if not head:
        return _impostor("empty", "Download or save it again.")
    if not any(head):
        return _impostor("all zero bytes at its start", _DOWNLOAD_AGAIN)
    for signature, (content, hint) in _SIGNATURES.items():
        if re.match(signature, head):
            return _impostor(content, hint)
    unknown = _impostor("in no format that ckpt-doctor knows", "Check the path and the download.")
    return _text_impostor(decode_text(head, "replace").strip()) or unknown


def _impostor(content: str, hint: str, more: str = "", **measured: object) -> Defect:
    template = "This is not a checkpoint: it is {content}" + more + "."
    return Defect(Fault.NOT_A_CHECKPOINT, template, hint, measured={"content": content, **measured})


def _text_impostor(text: str) -> Defect | None:
    if text.startswith("version https://git-lfs"):
        hint = "Run `git lfs install && git lfs pull`; in GitHub Actions, use `lfs: true`."
        if size := re.search(r"^size (\d{1,20})", text, re.M):
            more = " for a file of {size_bytes:,} bytes"
            return _impostor("a Git LFS pointer", hint, more, size_bytes=int(size[1]))
        return _impostor("a Git LFS pointer", hint)
    # The head may end in the middle of a character.
    if not "".join(text[:-1].split()).isprintable() or "\ufffd" in text[:-1]:
        return None
    if re.match("<[A-Za-z!?]", text):
        is_xml = text.startswith(("<?xml", "<Error"))
        return _impostor("XML" if is_xml else "a web page (HTML)", _DOWNLOAD_AGAIN)
    content = "JSON" if text.startswith(("{", "[")) else "plain text"
    opening = printable(shorten(" ".join(text.split()), 80))
    return _impostor(content, _DOWNLOAD_AGAIN, " that starts with `{opening}`", opening=opening)
