"""What a merge changes in the base's config.json."""

import copy
from collections.abc import Mapping
from typing import Any

from checkpoint_doctor.bundles.pretrained.models import Pretrained, sections
from checkpoint_doctor.bundles.pretrained.sizes import numbered_labels, stated_labels

TIE_FIELD = "tie_word_embeddings"


def fields_after_merging(
    model: Pretrained, architecture: str, rows: Mapping[int, int], *, untied: bool
) -> dict[str, object]:
    """`rows` has the new number for each number of rows that the adapter changes.

    These are proposals: the model is built with them, and held against the merged tensors.
    """
    fields: dict[str, object] = {TIE_FIELD: False} if untied else {}
    for prefix, section in sections(model.settings):
        size = section.get("vocab_size")
        if type(size) is int and size in rows:
            fields[f"{prefix}vocab_size"] = rows[size]
        if untied and TIE_FIELD in section:
            fields[prefix + TIE_FIELD] = False
    if type(labels := stated_labels(model.settings)) is int and labels in rows:
        fields |= numbered_labels(rows[labels])
        fields |= {"num_labels": rows[labels]} if "num_labels" in model.settings else {}
    if architecture != model.architecture:
        fields["architectures"] = [architecture]
    return fields


def with_fields(settings: dict[str, Any], fields: Mapping[str, object]) -> dict[str, Any]:
    changed = copy.deepcopy(settings)
    inner: dict[str, Any] = dict(sections(changed))
    for path, value in fields.items():
        prefix, dot, name = path.rpartition(".")
        inner[prefix + dot][name] = value
    return changed
