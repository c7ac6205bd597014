"""What to tell the owner of an adapter, in the same words wherever it comes up."""

import re
import shlex
from collections.abc import Iterable

SAVED_EMPTY = (
    "The trained values are not in it, and saving in the same way would lose them again. If the "
    "training script replaces `model.state_dict` with get_peft_model_state_dict, remove that: "
    "save_pretrained filters the keys a second time, and keeps none. Under ZeRO-3 or FSDP, gather "
    "the weights first, as trainer.save_model() does. A checkpoint of the run may still hold them."
)
RIGHT_BASE = "Use the base that it was trained on; see `base_model_name_or_path` in its config."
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


def for_grown_vocabulary(rows: int) -> str:
    return (
        "Tokens were added for training. Load the tokenizer that was saved with the adapter, not "
        f"the base's, and call resize_token_embeddings({rows}) on the base before loading the "
        "adapter."
    )


def other_convention(keys: Iterable[str]) -> tuple[str, str] | None:
    """Return a message and a hint, if another tool than PEFT has named these LoRA matrices."""
    for key in keys:
        for pattern, tool in _CONVENTIONS.items():
            if re.search(pattern, key):
                return (
                    f"The keys, such as {key}, follow the convention of {tool}. PEFT looks for "
                    "lora_A and lora_B under each layer's own name, and loads none of these.",
                    "Load it with the tool that wrote it. For a diffusion model, a pipeline's "
                    "load_lora_weights converts such keys.",
                )
    return None
