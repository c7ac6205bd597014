"""LoRA: two thin matrices beside a layer, whose product is added to its weight."""

from collections.abc import Iterator

from checkpoint_doctor.core.name_table import Name, NameTable
from checkpoint_doctor.matching.adapter_kinds import other_kind
from checkpoint_doctor.matching.claims import Claim
from checkpoint_doctor.matching.ledger import KeyLedger
from checkpoint_doctor.matching.mismatch import Mismatch, Phrases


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


class UnmergedLora(Mismatch):
    """The file has a LoRA's factors, such as `example`, with or without the weights of its base."""

    rules = ("unmerged-adapter",)
    example: str
    has_base: bool

    def phrases(self) -> Phrases:
        problem = f"The file holds a LoRA adapter ({self.example}), which cannot be loaded alone."
        advice = (
            "Load the base first, and the adapter on top: `PeftModel.from_pretrained(model, "
            "folder)`, or load_lora_weights for a diffusion pipeline."
        )
        if self.has_base:
            problem = f"The file holds base weights with an unmerged LoRA adapter ({self.example})."
            advice = "Load it into the PEFT model, call merge_and_unload(), and save that."
        outcome = "A strict load fails, and dropping the adapter's keys would undo the fine-tuning."
        return Phrases(problem, outcome, advice)


def claims(ledger: KeyLedger) -> Iterator[Claim]:
    if not (ledger.extra or ledger.missing or ledger.mismatched):
        return
    held = ledger.held
    if held.keys().isdisjoint(ledger.model.tensors) and (kind := other_kind(held)):
        yield Claim(
            rule="unmerged-adapter",
            moves=ledger.stuck(held),
            facts=kind,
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
    has_base = has_base or len(held) - len(adapter) > len(ledger.model.tensors) // 2
    yield Claim(
        rule="unmerged-adapter",
        moves=ledger.stuck(names),
        facts=UnmergedLora(example=names[0], has_base=has_base),
        covers_rest=True,
        explains_error=True,
    )
