"""Errors of llama.cpp, LibTorch, TorchSharp and Stable-Baselines3."""

from checkpoint_doctor.tracebacks.answer import FIX, INSPECT, Blame
from checkpoint_doctor.tracebacks.known.interface import Known

_NEWER = "Upgrade llama.cpp, or the program that embeds it."

ERRORS = (
    Known(
        r"invalid magic characters",
        "The file is not in the GGUF format.",
        Blame.FILE,
        "Get a GGUF file, or convert the model's folder with convert_hf_to_gguf.py.",
        command=INSPECT,
    ),
    Known(
        r"data is not within the file bounds",
        "The GGUF file ends before its tensors do.",
        Blame.FILE,
        "Download or copy it again.",
        "truncated",
    ),
    Known(
        r"unknown (model architecture|pre-tokenizer type): '([\w.-]{1,99})'",
        "This build of llama.cpp does not know `{1}`.",
        Blame.ENVIRONMENT,
        f"{_NEWER} A file for images or speech needs the program that it was made for.",
    ),
    Known(
        r"has invalid ggml type (\d{1,10})",
        "This build of llama.cpp does not know the quantization type {0}.",
        Blame.ENVIRONMENT,
        f"{_NEWER} A fork's own types need that fork.",
    ),
    Known(
        r"GGUFv1 is no longer supported",
        "The file has version 1 of GGUF, which llama.cpp has dropped.",
        Blame.FILE,
        "Get a newer file, or convert the model again.",
    ),
    Known(
        r"model must be loaded with the first split",
        "llama.cpp was given a later part of a split file.",
        Blame.LOADING,
        "Name the part with -00001-of- in its name, and keep the others beside it.",
    ),
    Known(
        r"failed to load GGUF split from",
        "A part of the split file is missing or cannot be read.",
        Blame.FILE,
        "Put all parts into one folder, under their own names.",
        command=INSPECT,
    ),
    Known(
        r"tensor 'token_embd\.weight' has wrong shape",
        "The embedding does not have the size that the GGUF file states.",
        None,
        "Make tokenizer, config.json and embedding agree, and convert again.",
        "tokenizer-mismatch",
        INSPECT,
    ),
    Known(
        r"wrong number of tensors; expected|missing tensor '|' has wrong shape; expected",
        "The file's tensors are not those that this llama.cpp expects of its architecture.",
        None,
        "Try the newest llama.cpp first.",
        command=INSPECT,
    ),
    Known(
        r"hint: maybe wrong base model|model arch and LoRA arch mismatch",
        "The LoRA does not fit this model.",
        None,
        "Load the model that it was trained on.",
        command=INSPECT,
    ),
    Known(
        r"No such serialized (?:tensor|submodule):? '([\w.]{1,200})'",
        "The C++ module has `{0}`, and the archive has nothing of that name there.",
        Blame.PAIRING,
        "Register the C++ modules under the names that the file has.",
        command=INSPECT,
    ),
    Known(
        r"Mismatched state_dict sizes: expected 0,",
        "The TorchSharp module has no registered parameters.",
        Blame.LOADING,
        "Call RegisterComponents() at the end of its constructor. It needs reflection, which "
        "trimming and Native AOT can break.",
    ),
    # A torch file starts with "P" or 0x80 0x02, which TorchSharp reads as a count.
    Known(
        r"Mismatched state_dict sizes: expected \d+, but found (80|256) entries",
        "TorchSharp reads {0} as the number of entries, which is also what the first bytes of a "
        "file of torch.save give.",
        None,
        f"If it is such a file, convert it: `{FIX} --to torchsharp`.",
        command=INSPECT,
    ),
    Known(
        r"Mismatched (?:state_dict sizes|module state names|tensor shape while loading)",
        "The TorchSharp module has other tensors than the file.",
        None,
        "Compare the names and shapes in its `state_dict()` with the file's.",
        command=INSPECT,
    ),
    Known(
        r"(Observation|Action) spaces do not match",
        "{0} spaces differ between the saved agent and this environment.",
        Blame.PAIRING,
        "Build the environment with the version, arguments and wrappers of the training.",
    ),
    Known(
        r"wasn't a zip-file",
        "The file is not a whole zip archive.",
        None,
        rules="truncated not-a-checkpoint",
        command=INSPECT,
    ),
    Known(
        r"Unknown (?:builtin )?op(?:erator)?:? (?!aten|prim)(\w{1,99})::",
        "The scripted model calls operators of `{0}`, which this process has not loaded.",
        Blame.ENVIRONMENT,
        "Before loading, import `{0}` in Python; in C++ or a server, link or load its operators' "
        "library.",
    ),
    Known(
        r"Unknown (?:builtin )?op(?:erator)?:? ((?:aten|prim)::\w{1,99})",
        "This torch or LibTorch has no `{0}`, which the file calls.",
        Blame.ENVIRONMENT,
        "Load it with the version that exported it, or export it again with this one.",
    ),
    Known(
        r"Could not deserialize object (\w{1,99})\. Consider using `custom_objects`",
        "The agent's `{0}` cannot be unpickled in this environment.",
        Blame.ENVIRONMENT,
        'Pass a value for it to load: `custom_objects={{"{0}": ...}}`.',
    ),
)
