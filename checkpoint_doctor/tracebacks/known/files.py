"""Errors of torch.load, pickle, torch.jit and safetensors, which arise before any model is met."""

import re

from checkpoint_doctor.tracebacks.answer import FIX, INSPECT, Fault
from checkpoint_doctor.tracebacks.known.interface import Known

_AGAIN = "Download or copy it again."


def _starts_with(byte: int) -> str:
    """pickle quotes the byte that it stopped at, and weights_only gives its number."""
    return rf"invalid load key, {re.escape(ascii(chr(byte)))}|Unsupported operand {byte}(?!\d)"


ERRORS = (
    Known(
        _starts_with(ord("<")) + r"|invalid magic characters: '<[!h?]",
        "The file is a web page: the download saved a login, error or preview page.",
        Fault.FILE,
        "Download it from the direct link: /resolve/ in place of /blob/ on Hugging Face, gdown "
        "for Google Drive.",
        "not-a-checkpoint",
    ),
    Known(
        _starts_with(ord("v")) + r"|invalid magic characters: 'vers'|without having git-lfs",
        "The file is a Git LFS pointer: a few lines of text in place of the weights.",
        Fault.FILE,
        "Run `git lfs install` and `git lfs pull` in the repository.",
        "not-a-checkpoint",
    ),
    Known(
        _starts_with(ord("{")),
        "The file is JSON, such as a config, an index or a server's error message.",
        Fault.FILE,
        "Open it as text. Then load the weights beside it, or download it again.",
        "not-a-checkpoint",
    ),
    Known(
        _starts_with(0x1F),
        "The file is compressed with gzip.",
        Fault.FILE,
        "Unpack it with gunzip, or with `tar xzf` if it is an archive, and load what comes out.",
    ),
    Known(
        r"Unsupported operand 149(?!\d)",
        "The file is a pickle of protocol 4 or 5, which weights_only=True cannot read.",
        Fault.SAVING,
        "If you trust it, use pickle.load for what pickle.dump wrote, and weights_only=False for "
        "what torch.save wrote.",
        "needs-unsafe-load",
        INSPECT,
    ),
    Known(
        r"invalid load key, '|Unsupported operand \d|unpickling stack underflow",
        "What is read is not a pickle. The file may be of another format (safetensors, GGUF, "
        "HDF5, ONNX), be text, or be damaged.",
        None,
        rules="wrong-suffix not-a-checkpoint",
        command=INSPECT,
    ),
    Known(
        r"failed finding central directory",
        "The end of the zip archive is missing: the save, copy or download was cut short, or is "
        "still going on.",
        Fault.FILE,
        f"{_AGAIN} If it is the only copy, `fix --salvage` rescues the tensors that are whole.",
        "truncated",
    ),
    Known(
        r"unexpected EOF, expected \d|pickle data was truncated|MetadataIncompleteBuffer"
        r"|incomplete metadata, file not fully covered",
        "The file does not have the length that it states: most often it was cut short.",
        Fault.FILE,
        _AGAIN,
        "truncated",
    ),
    Known(
        r"EOFError: Ran out of input|header too small|HeaderTooSmall",
        "There is nothing to read: the file is empty or nearly so, or the stream is at its end.",
        None,
        "For an open file or a BytesIO, call `seek(0)` first.",
        "truncated not-a-checkpoint",
        INSPECT,
    ),
    Known(
        r"header too large|HeaderTooLarge",
        "The file is not in the safetensors format. It may be a torch file under that name, a Git "
        "LFS pointer or a web page.",
        None,
        rules="wrong-suffix not-a-checkpoint",
        command=INSPECT,
    ),
    Known(
        r"invalid header length|InvalidHeaderLength",
        "The file ends within its safetensors header.",
        Fault.FILE,
        _AGAIN,
        "truncated",
    ),
    Known(
        r"filename 'storages' not found",
        "torch takes the file for a tar archive, and it is not one of torch's. It may be an "
        "archive to unpack, or start with zeros after a failed copy.",
        None,
        rules="not-a-checkpoint",
        command=INSPECT,
    ),
    Known(
        r"Invalid magic number; corrupt file",
        "The file is a pickle that torch.save did not write.",
        Fault.LOADING,
        "If you trust it, read it as it was written: with pickle.load or joblib.load.",
        "needs-unsafe-load",
    ),
    Known(
        r"A load persistent id instruction was encountered",
        "pickle.load was given a file that torch.save wrote.",
        Fault.LOADING,
        "Read it with torch.load.",
    ),
    Known(
        r"failed locating file constants\.pkl",
        "torch.jit.load, or torch::jit::load, was given a file of torch.save, not TorchScript.",
        Fault.LOADING,
        "Read it with torch.load. For C++, load it into its model in Python, and save "
        "`torch.jit.script(model)`.",
        "other-loader",
    ),
    Known(
        r"with TorchScript archives passed to",
        "The file is a TorchScript program, not a state dict.",
        Fault.LOADING,
        "If you trust it, use `torch.jit.load(path)`. Its `state_dict()` has the weights.",
        "other-loader",
    ),
    Known(
        r"Attempted to read a PyTorch file with version (\d{1,4})",
        "This torch is too old for the file, whose format has version {0}.",
        Fault.ENVIRONMENT,
        "Upgrade torch or LibTorch to the version that saved it.",
    ),
    Known(
        r"Unsupported global: GLOBAL ([\w.]{1,200}?) was not",
        "The file holds a Python object ({0}), which torch.load refuses under weights_only=True, "
        "the default since torch 2.6.",
        Fault.SAVING,
        "If you trust the file, pass weights_only=False. `fix --extract` writes the weights alone "
        "without running its code.",
        "needs-unsafe-load",
    ),
    Known(
        r"Can't get attribute '([\w.]{1,99})' on <module '([\w.]{1,200})'",
        "The file pickles `{0}` by name, and the module `{1}` has no such thing here.",
        Fault.SAVING,
        "Define or import it there before loading, or take the weights out without it.",
        "needs-unsafe-load",
        f"{FIX} --extract",
    ),
    Known(
        r"No module named '([\w.]{1,200})'",
        "The file pickles objects of the module `{0}`, which cannot be imported here.",
        Fault.SAVING,
        "Install it or put its code on sys.path, or take the weights out without it.",
        "needs-unsafe-load",
        f"{FIX} --extract",
        within="unpickler.load()",
    ),
    Known(
        r"Attempting to deserialize object on (?:a )?(\w{2,12}?) device",
        "The tensors were saved on a {0} device that this machine does not have.",
        Fault.LOADING,
        'Pass `map_location="cpu"` to torch.load.',
        "device-tag",
    ),
)
