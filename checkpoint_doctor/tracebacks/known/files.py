"""Errors of torch.load, pickle, torch.jit and safetensors, which arise before any model is met."""

import re

from checkpoint_doctor.tracebacks.answer import INSPECT, RUN, Blame, Context
from checkpoint_doctor.tracebacks.known.interface import Known

_AGAIN = "Download or copy it again."
_TRUSTED = (
    "If you trust the file, pass weights_only=False. Where the call is inside a library, set "
    "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1, which works unless it passes weights_only=True itself, or "
    "allow each class with `torch.serialization.add_safe_globals([...])` before the load."
)
_NEW_DEFAULT = "That is the default since torch 2.6, and in Lightning since its own 2.6."


def _starts_with(byte: int) -> str:
    """pickle quotes the byte that it stopped at, and weights_only gives its number."""
    return rf"invalid load key, {re.escape(ascii(chr(byte)))}|Unsupported operand {byte}(?!\d)"


ERRORS = (
    Known(
        _starts_with(ord("<")) + r"|invalid magic characters: '<[!h?]",
        "The file starts with `<`, as a web page does.",
        Blame.FILE,
        "Download it from the direct link: /resolve/ in place of /blob/ on Hugging Face, gdown "
        "for Google Drive.",
        "not-a-checkpoint",
        context=Context.ANY_DATA,
    ),
    Known(
        _starts_with(ord("v")) + r"|invalid magic characters: 'vers'|without having git-lfs",
        "The file starts as a Git LFS pointer does: a few lines of text in place of the weights.",
        Blame.FILE,
        "Run `git lfs install` and `git lfs pull` in the repository.",
        "not-a-checkpoint",
        context=Context.ANY_DATA,
    ),
    Known(
        _starts_with(ord("{")),
        "The file starts as JSON does.",
        Blame.FILE,
        "Open it as text. Then load the weights beside it, or download it again.",
        "not-a-checkpoint",
        context=Context.ANY_DATA,
    ),
    Known(
        _starts_with(0x1F),
        "The file starts as a gzip archive does.",
        Blame.FILE,
        "Unpack it with gunzip, or with `tar xzf` if it is an archive, and load what comes out.",
        context=Context.ANY_DATA,
    ),
    Known(
        r"Unsupported operand 149(?!\d)",
        "The file is a pickle of protocol 4 or 5, which weights_only=True cannot read. "
        + _NEW_DEFAULT,
        Blame.DEFAULT,
        "If you trust it, use pickle.load for what pickle.dump wrote, and weights_only=False for "
        "what torch.save wrote.",
        "needs-unsafe-load",
        INSPECT,
    ),
    Known(
        r"invalid load key, '|Unsupported operand \d|unpickling stack underflow",
        "What is read is not a pickle.",
        None,
        rules="wrong-suffix not-a-checkpoint",
        command=INSPECT,
        context=Context.ANY_DATA,
    ),
    Known(
        r"failed finding central directory",
        "torch finds no end of a zip archive: the file is cut short, or is of another format.",
        None,
        "",
        "truncated other-loader",
        INSPECT,
    ),
    Known(
        r"unexpected EOF, expected \d|pickle data was truncated|MetadataIncompleteBuffer"
        r"|incomplete metadata, file not fully covered",
        "The file does not have the length that it states.",
        Blame.FILE,
        _AGAIN,
        "truncated",
        context=Context.ANY_DATA,
    ),
    Known(
        r"EOFError: Ran out of input|header too small|HeaderTooSmall",
        "There is nothing to read: the file is empty or nearly so, or the stream is at its end.",
        None,
        "For an open file or a BytesIO, call `seek(0)` first.",
        "truncated not-a-checkpoint",
        INSPECT,
        context=Context.ANY_DATA,
    ),
    Known(
        r"header too large|HeaderTooLarge",
        "The file does not start with a safetensors header.",
        None,
        rules="wrong-suffix not-a-checkpoint",
        command=INSPECT,
    ),
    Known(
        r"invalid header length|InvalidHeaderLength",
        "The file ends within its safetensors header.",
        Blame.FILE,
        _AGAIN,
        "truncated",
    ),
    Known(
        r"filename 'storages' not found",
        "torch takes the file for a tar archive, and it is not one of torch's.",
        None,
        rules="not-a-checkpoint",
        command=INSPECT,
    ),
    Known(
        r"Invalid magic number; corrupt file",
        "The file does not start as torch.save's do.",
        None,
        "If you trust it, read it as it was written: with pickle.load or joblib.load.",
        "needs-unsafe-load",
        INSPECT,
    ),
    Known(
        r"A load persistent id instruction was encountered",
        "pickle.load cannot read this file. It says the same of any file of torch.save.",
        Blame.LOADING,
        "If it is such a file, read it with torch.load.",
    ),
    Known(
        r"failed locating file constants\.pkl",
        "torch.jit.load, or torch::jit::load, was given an archive that is not TorchScript.",
        Blame.LOADING,
        "If torch.save wrote it, read it with torch.load. For C++, load it into its model in "
        "Python, and save `torch.jit.script(model)`.",
        "other-loader",
    ),
    Known(
        r"with TorchScript archives passed to",
        "The file is a TorchScript program, not a state dict.",
        Blame.LOADING,
        "If you trust it, use `torch.jit.load(path)`. Its `state_dict()` has the weights.",
        "other-loader",
    ),
    Known(
        r"Attempted to read a PyTorch file with version (\d{1,4}), but the maximum",
        "This torch is too old for the file, whose format has version {0}.",
        Blame.ENVIRONMENT,
        "Upgrade torch or LibTorch to the version that saved it.",
    ),
    Known(
        r"Unsupported global: GLOBAL ([\w.]{1,200}?) was not",
        "The file holds a Python object ({0}), which torch.load refuses under weights_only=True. "
        + _NEW_DEFAULT,
        Blame.DEFAULT,
        _TRUSTED,
        "needs-unsafe-load",
    ),
    Known(
        r"WeightsUnpickler error: (?:Can only|Trying to|Tried to)",
        f"torch.load refuses a Python object in the file under weights_only=True. {_NEW_DEFAULT}",
        Blame.DEFAULT,
        _TRUSTED,
        "needs-unsafe-load",
    ),
    Known(
        r"Can't get attribute '([\w.]{1,99})' on <module '(?:__main__|__mp_main__)'",
        "The file pickles `{0}`, which the script that saved it defined, and this program does "
        "not.",
        None,
        "Look for a file that was exported for this program. If this is it, import `{0}` in the "
        "script that you start.",
        "needs-unsafe-load",
        RUN,
        context=Context.ANY_DATA,
    ),
    Known(
        r"Can't get attribute '([\w.]{1,99})' on <module '([\w.]{1,200})'",
        "The file pickles `{0}` by name, and the module `{1}` has no such thing here.",
        None,
        "Use the version of `{1}` that saved the file, and check `{1}.__file__`.",
        "needs-unsafe-load",
        RUN,
        context=Context.ANY_DATA,
    ),
    Known(
        r"No module named '([\w.]{1,200})'",
        "The file pickles objects of the module `{0}`, which cannot be imported here.",
        None,
        "Install it in the version that saved the file, or put its code on sys.path.",
        "needs-unsafe-load",
        RUN,
        within="unpickler.load()",
        context=Context.ANY_DATA,
    ),
    Known(
        r"Attempting to deserialize object on (?:a )?(\w{2,12}?) device",
        "The tensors were saved on a {0} device that this machine does not have.",
        Blame.LOADING,
        'Pass `map_location="cpu"` to torch.load.',
        "device-tag",
    ),
)
