"""What to tell the owner of an adapter, in the same words wherever it comes up."""

import re
import shlex
from collections.abc import Iterable

_CONVENTIONS = {
    r"^lora_(unet|te\d?|transformer)_|\.lora_(down|up)\.weight$": "kohya's scripts and ComfyUI",
    r"[._]lora(_linear_layer)?\.(down|up)\.weight$": "older versions of diffusers",
    r"\.lora_[ab](\.weight)?$": "MLX or torchtune",
}


def as_a_model(path: str) -> str:
    return (
        "Load its base, and then call PeftModel.from_pretrained(base, adapter). Or merge the two "
        f"into a model: `ckpt-doctor fix --in {shlex.quote(path)} --base BASE --out merged`."
    )


def other_convention(keys: Iterable[str]) -> str | None:
    """Return the tools that name LoRA matrices as these keys do, unless PEFT does."""
    tools = (tool for key in keys for form, tool in _CONVENTIONS.items() if re.search(form, key))
    return next(tools, None)
