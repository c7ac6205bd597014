"""Errors of torch.load, pickle, torch.jit and safetensors, which arise before any model is met."""

import re

from checkpoint_doctor.tracebacks.answer import INSPECT, RUN, Fault
from checkpoint_doctor.tracebacks.known.interface import Known

_AGAIN = "Download or copy it again."
_TRUSTED = (
    "If you trust the file, pass weights_only=False. Where the call is inside a library, set "
    "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1, which works unless it passes weights_only=True itself, or "
    "allow each class with `torch.serialization.add_safe_globals([...])` before the load."
)
_NEW_DEFAULT = (
    "That is the default since torch 2.6, and Lightning passes it on since its own 2.6, so an "
    "upgrade stops a sound file from loading."
)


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
        "The file is a pickle of protocol 4 or 5, which weights_only=True cannot read. "
        + _NEW_DEFAULT,
        Fault.DEFAULT,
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
        "torch finds no end of the zip archive. Most often the save, copy or download was cut "
        "short, or is still going on. An intact file of another format gives this error too.",
        None,
        "",
        "truncated other-loader",
        INSPECT,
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
        "The file does not start as torch.save's do. It may be a pickle that "
        "torch.save did not write, "
        "or be damaged.",
        None,
        "If you trust it, read it as it was written: with pickle.load or joblib.load.",
        "needs-unsafe-load",
        INSPECT,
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
        "The file holds a Python object ({0}), which torch.load refuses under weights_only=True. "
        + _NEW_DEFAULT,
        Fault.DEFAULT,
        _TRUSTED,
        "needs-unsafe-load",
    ),
    Known(
        r"WeightsUnpickler error: (?:Can only|Trying to|Tried to)",
        f"torch.load refuses a Python object in the file under weights_only=True. {_NEW_DEFAULT}",
        Fault.DEFAULT,
        _TRUSTED,
        "needs-unsafe-load",
    ),
    Known(
        r"Can't get attribute '([\w.]{1,99})' on <module '(?:__main__|__mp_main__)'",
        "The file pickles `{0}`, which the script that saved it defined, and this program does "
        "not. This may be another file than the program is meant to read, such as a training "
        "state in place of the exported model. Or it is the right one, and the class is missing.",
        None,
        "Look for a file that was exported for this program. If this is it, import `{0}` in the "
        "script that you start.",
        "needs-unsafe-load",
        RUN,
    ),
    Known(
        r"Can't get attribute '([\w.]{1,99})' on <module '([\w.]{1,200})'",
        "The file pickles `{0}` by name, and the module `{1}` has no such thing here. That may be "
        "another version of the module, or another project's module of the same name.",
        None,
        "Use the version of `{1}` that saved the file, and check `{1}.__file__`.",
        "needs-unsafe-load",
        RUN,
    ),
    Known(
        r"No module named '([\w.]{1,200})'",
        "The file pickles objects of the module `{0}`, which cannot be imported "
        "here. It may not be "
        "installed, be off sys.path, or have moved; or the file is meant for another program.",
        None,
        "Install it in the version that saved the file, or put its code on sys.path.",
        "needs-unsafe-load",
        RUN,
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
