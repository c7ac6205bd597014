"""What a merge changes in the base's config.json."""

import re
from collections.abc import Mapping

from checkpoint_doctor.bundles.adapters.against_base import HEAD_CLASSES
from checkpoint_doctor.bundles.adapters.config import AdapterConfig
from checkpoint_doctor.bundles.pretrained.models import Pretrained, sections
from checkpoint_doctor.bundles.pretrained.sizes import CLASSIFIERS, numbered_labels, stated_labels
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.repair.merging.ties import FIELD


def fields_after_merging(
    model: Pretrained, adapter: AdapterConfig, shapes: Mapping[str, Dims], *, parted: bool
) -> dict[str, object]:
    """`shapes` are of the tensors that the merge writes."""
    fields: dict[str, object] = {FIELD: False} if parted else {}
    rows = {t.view.shape[0]: shapes[t.key][0] for t in model.embeddings() if t.key in shapes}
    for prefix, section in sections(model.settings):
        size = section.get("vocab_size")
        if type(size) is int and rows.get(size, size) != size:
            fields[f"{prefix}vocab_size"] = rows[size]
        if parted and FIELD in section:
            fields[prefix + FIELD] = False
    counts = [shapes[name][0] for name in CLASSIFIERS if shapes.get(name)]
    if counts and counts[0] != stated_labels(model.settings):
        fields |= numbered_labels(counts[0])
        fields |= {"num_labels": counts[0]} if "num_labels" in model.settings else {}
    family = re.fullmatch(r"(\w+?)(For[A-Z]\w+|LMHeadModel|Model)", model.architecture)
    if family and (head := HEAD_CLASSES.get(adapter.task)) and family[2] != head:
        fields["architectures"] = [family[1] + head]
    return fields
