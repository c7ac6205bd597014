"""LoRA: two thin matrices beside a layer, whose product is added to its weight."""

from collections.abc import Iterator

from checkpoint_doctor.core.name_table import Name, NameTable
from checkpoint_doctor.matching.adapter_kinds import other_kind
from checkpoint_doctor.matching.claims import Claim
from checkpoint_doctor.matching.conventions.interface import Convention
from checkpoint_doctor.matching.ledger import Ledger


def _part(names: str) -> str:
    return rf"(?i:(^|[._])lora[._]({names})(_weight)?($|\.))"


ADAPTER_KEYS = NameTable(
    Name(_part("A|B"), "lora_A.weight", "PEFT, loralib"),
    Name(_part("embedding_[AB]"), "lora_embedding_A", "PEFT, for embeddings"),
    Name(_part("magnitude_vector"), "lora_magnitude_vector", "PEFT's DoRA"),
    Name(_part("up|down"), "lora_down.weight", "kohya's scripts, diffusers"),
    Name(
        _part(r"(linear_)?layer\.(A|B|up|down)"), "lora_linear_layer.down.weight", "older diffusers"
    ),
    Name(_part("left|right"), "lora_left_weight", "DeepSpeed-Chat"),
)


def claims(ledger: Ledger) -> Iterator[Claim]:
    if not (ledger.extra or ledger.missing or ledger.mismatched):
        return
    held = ledger.held
    if held.keys().isdisjoint(ledger.model.tensors) and (kind := other_kind(held)):
        yield Claim(
            rule="unmerged-adapter",
            moves=ledger.stuck(held),
            message=kind.message,
            hint=kind.hint,
            covers_rest=True,
            explains_error=True,
        )
        return
    adapter = [name for name in held if ADAPTER_KEYS.has(name)]
    # A model that has the adapter's layers still lacks its base, if the file has nothing else.
    alone = adapter if ledger.missing and len(adapter) == len(held) else []
    # If the model has an adapter too, then it is the names that differ.
    is_adapted = any(map(ADAPTER_KEYS.has, ledger.model.tensors))
    names = alone if is_adapted else adapter
    if not names:
        return
    has_base = any("base_layer." in name for name in held)
    if has_base or len(held) - len(adapter) > len(ledger.model.tensors) // 2:
        cause = "The file holds base weights with a LoRA adapter that was never merged."
        hint = "Load it into the PEFT model, call merge_and_unload(), and save that."
    else:
        cause = "The file is a LoRA adapter alone, without the base weights."
        hint = (
            "Load the base model first, then PeftModel.from_pretrained(model, adapter_folder). "
            "Name the adapter's folder, with its config, to have it checked against this model."
        )
        if names[0].startswith(("unet.", "transformer.", "text_encoder", "lora_unet_", "lora_te")):
            hint = f"For a diffusion pipeline, use load_lora_weights. For PEFT: {hint}"
    yield Claim(
        rule="unmerged-adapter",
        moves=ledger.stuck(names),
        message=f"{cause} A strict load fails, and dropping the adapter's keys would silently undo "
        "the fine-tuning.",
        hint=hint,
        covers_rest=True,
        explains_error=True,
    )


CONVENTION = Convention(claims)
