"""Finds the weights that a base ties to its embedding, whether or not its files hold them all."""

from typing import NamedTuple

from checkpoint_doctor.bundles.pretrained.models import Pretrained, sections
from checkpoint_doctor.bundles.pretrained.sizes import known_section
from checkpoint_doctor.core.values import Values

HEAD = "lm_head.weight"
FIELD = "tie_word_embeddings"
_WITH_A_HEAD = ("CausalLM", "LMHeadModel", "MaskedLM", "ConditionalGeneration", "PreTraining")
# Further families whose output layer is `lm_head`, and has no tied bias.
_PLAIN_HEADS = ("bloom", "falcon", "gpt_neo", "mpt", "opt")


class Tie(NamedTuple):
    # The embedding comes first.
    keys: tuple[str, ...]
    # Whether setting the config's field to false parts them, and changes nothing else.
    can_part: bool


def embedding_tie(model: Pretrained, values: Values) -> Tie | None:
    tables, settings = model.embeddings(), model.settings
    stated = [section[FIELD] for _, section in sections(settings) if FIELD in section]
    if not tables or not model.architecture.endswith(_WITH_A_HEAD):
        return None
    keys = [t.key for t in tables if t is tables[0] or values.equal(t.view, tables[0].view)]
    heads = [t for name, t in model.tensors.items() if f".{name}".endswith(f".{HEAD}")]
    # transformers 4 leaves the field out where it is true.
    if not stated or any(stated):
        keys += [t.key for t in heads if values.equal(t.view, tables[0].view)] if heads else [HEAD]
    section = known_section(model)
    is_plain = (
        (section is not None and HEAD in section.family.shapes)
        or settings.get("model_type") in _PLAIN_HEADS
        or tables[0].key == "model.embed_tokens.weight"
    )
    return Tie(tuple(keys), is_plain and len(tables) == 1) if keys[1:] else None
