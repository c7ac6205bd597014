"""Says what a file is when it is not a checkpoint."""

import re

from checkpoint_doctor.core.defects import Defect, Fault
from checkpoint_doctor.core.text import list_text, printable, shorten
from checkpoint_doctor.formats.interface import Candidate
from checkpoint_doctor.formats.torch_archive import NO_DIRECTORY_SYMPTOM

_DOWNLOAD_AGAIN = "Download it again from the direct link, logged in if the repository is gated."
_EXPORT = "Open it with its own library and save the weights as safetensors."
_UNPACK = "Unpack it, and give the checkpoint inside."
# first bytes: (what it is, what to do)
_SIGNATURES = {
    b"\x89HDF\r\n\x1a\n": ("an HDF5 file, as Keras writes", _EXPORT),
    b"7z\xbc\xaf": ("a 7-Zip archive", _UNPACK),
    b"Rar!": ("a RAR archive", _UNPACK),
    b"\x28\xb5\x2f\xfd": ("compressed with Zstandard", _UNPACK),
    b"PK\5\6": ("an empty zip archive", _DOWNLOAD_AGAIN),
    b"%PDF": ("a PDF document", _DOWNLOAD_AGAIN),
    b"\x89PNG": ("a PNG image", _DOWNLOAD_AGAIN),
    b"\xff\xd8\xff": ("a JPEG image", _DOWNLOAD_AGAIN),
    b"\x7fELF": ("a program or library", "Check the path."),
    b"/annex/objects/": ("a git-annex pointer", "Run `git annex get`."),
}
_LFS = b"version https://git-lfs"
_ONNX = re.compile(rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x3a\x42]")
_TORCHSHARP_OPTIMIZER = re.compile(
    rb"[\x03-\x10](SGD|ASGD|N?R?Adam\w*|Ada(grad|delta)|RMSProp|Rprop|LBFGS)"
)


def describe_impostor(candidate: Candidate) -> Defect:
    archive = candidate.archive
    if archive is not None and archive.lost_directory:
        return Defect(
            Fault.TRUNCATED,
            "The zip archive is cut short or damaged before any list of tensors, so none can be "
            f'named or saved. Loading fails with "{NO_DIRECTORY_SYMPTOM}".',
        )
    if archive is not None and candidate.has_record("version") and len(archive.records) < 4:
        return Defect(
            Fault.TRUNCATED,
            "torch.save failed while pickling, and left an archive without data.pkl or tensors.",
            "Mend the error that torch.save raised, and save again.",
        )
    what, hint = _identify(candidate)
    return Defect(Fault.NOT_A_CHECKPOINT, f"This is not a checkpoint: it is {what}.", hint)


def _identify(candidate: Candidate) -> tuple[str, str]:
    head = candidate.head
    if not head:
        return 'empty (0 bytes). torch.load fails with "EOFError"', "Download or save it again."
    if not any(head):
        return "all zero bytes at its start, as after a download that never began", _DOWNLOAD_AGAIN
    if candidate.archive is not None:
        return (
            f"a zip archive of {list_text(candidate.archive.records) or 'folders'}",
            "Check the path.",
        )
    for signature, answer in _SIGNATURES.items():
        if head.startswith(signature):
            return answer
    if head[4:8] == b"PTMF":
        return "a flatbuffer for PyTorch Mobile, which is not read", "Give the TorchScript file."
    if _ONNX.match(head):
        return "an ONNX model", "Use ONNX's own tools, or give the checkpoint that it came from."
    if _TORCHSHARP_OPTIMIZER.match(head):
        return (
            "the state of a TorchSharp optimizer other than SGD, Adam and AdamW, which is not read",
            "Give the module's file.",
        )
    return _identify_text(head) or (
        "in no format that ckpt-doctor knows",
        "Check the path and the download.",
    )


def _identify_text(head: bytes) -> tuple[str, str] | None:
    utf16 = head.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = head.decode("utf-16" if utf16 else "utf-8-sig", "replace").strip()
    if text.startswith(_LFS.decode()):
        size = re.search(r"^size (\d{1,20})", text, re.M)
        expected = f" for a file of {size[1]} bytes" if size else ""
        return (
            f"a Git LFS pointer{expected}. Loading fails with \"invalid load key, 'v'\" or "
            '"header too large"',
            "Run `git lfs install && git lfs pull`; in GitHub Actions, check out with `lfs: true`.",
        )
    if not "".join(text[:-1].split()).isprintable() or "\ufffd" in text[:-1]:
        return None
    opening = printable(shorten(" ".join(text.split()), 80))
    if text.startswith("<"):
        kind = "an XML error" if text.startswith(("<?xml", "<Error")) else "a web page (HTML)"
        return f"{kind}. torch.load fails with \"invalid load key, '<'\"", _DOWNLOAD_AGAIN
    if text.startswith(("{", "[")):
        return f"JSON, perhaps a server's error: {opening}", _DOWNLOAD_AGAIN
    return f"plain text: {opening}", _DOWNLOAD_AGAIN
