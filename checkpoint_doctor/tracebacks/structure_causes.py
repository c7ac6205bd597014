"""Causes in how a model is put together: its depth, its head, its whole architecture."""

import re
from collections import Counter

from checkpoint_doctor.core.keys import layer_path, leaf_name
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.tracebacks.answer import RUN, Answer, Fault
from checkpoint_doctor.tracebacks.differences import Differences

_HEAD = re.compile(r"(^|\.)(classifier|pre_classifier|score|qa_outputs|pooler)\.|^(fc|head)\.")
_PRETRAINING = re.compile(r"^(cls|lm_head|vocab_\w+|discriminator_predictions)\.|(^|\.)pooler\.")
BLOCKS = (
    re.compile(r"((?:[^.]+\.)*?)(\d{1,6})\.(.+)"),
    re.compile(r"((?:[^.]+\.)*?\d+\.(?:[^.]+\.)*?)(\d{1,6})\.(.+)"),
)
_FEWEST_FOR_ARCHITECTURE = 6


def _depth(found: Differences) -> Answer | None:
    if bool(found.missing) == bool(found.unexpected) or found.misfits or found.is_elided:
        return None
    for pattern in BLOCKS:
        parts = [pattern.fullmatch(name) for name in found.keys]
        blocks: dict[tuple[str, int], set[str]] = {}
        for part in filter(None, parts):
            blocks.setdefault((part[1], int(part[2])), set()).add(part[3])
        # A block that both sides have, and that gained one part, has few kinds of key.
        if all(parts) and all(
            number
            and (
                len({n.partition(".")[0] for n in names}) > 1
                or len(set(map(layer_path, names))) > 3
            )
            and any(name.endswith("weight") for name in names)
            for (_, number), names in blocks.items()
        ):
            stack = next(iter(blocks))[0]
            numbers = [str(n) for own, n in sorted(blocks) if own == stack]
            has, lacks = ("model", "file") if found.missing else ("file", "model")
            return Answer(
                f"The {has} is deeper than the {lacks}: only the {has} has "
                f"{list_text((stack + n for n in numbers), 3)}"
                + (f", up to number {numbers[-1]}." if len(numbers) > 3 else "."),
                Fault.PAIRING,
                "Build the model with the depth that was trained, or get the file of this variant.",
                ("missing-key" if found.missing else "unexpected-key",),
            )
    return None


def _head(found: Differences) -> Answer | None:
    if not found.missing or found.misfits or found.is_elided:
        return None
    if all(map(_HEAD.search, found.missing)) and all(map(_PRETRAINING.search, found.unexpected)):
        return Answer(
            f"The file has no weights for the model's head ({found.missing[0]}).",
            Fault.NOBODY,
            "To fine-tune, go on (with strict=False, if the load failed). To predict, you need a "
            "checkpoint that was trained with this head: it is random until then.",
            ("missing-key",),
        )
    return None


def _other_names(found: Differences) -> Answer | None:
    if not (found.missing and found.unexpected) or found.is_elided or found.misfits:
        return None
    ours, theirs = (
        Counter(leaf for leaf in map(leaf_name, keys) if leaf != "num_batches_tracked")
        for keys in (found.unexpected, found.missing)
    )
    if ours == theirs:
        return Answer(
            "File and model each have as many layers that the other lacks, such as "
            f"{found.unexpected[0]} and {found.missing[0]}. They may be renamed, or be other "
            "layers: the error gives no shapes for them.",
            None,
            rules=("renamed-keys",),
            command=RUN,
        )
    # Unrelated models call their heads alike.
    bodies = [
        [n for n in keys if not _HEAD.search(n)] for keys in (found.unexpected, found.missing)
    ]
    inner = [{layer_path(name).split(".", 1)[-1] for name in body} for body in bodies]
    roots = [{name.partition(".")[0] for name in body} for body in bodies]
    is_foreign = all(roots) and not (roots[0] & roots[1] or (inner[0] & inner[1]) - {""})
    if is_foreign and min(ours.total(), theirs.total()) >= _FEWEST_FOR_ARCHITECTURE:
        return Answer(
            "The file is of another architecture, or of another implementation of it: it has "
            f"{list_text(sorted(roots[0]))} where the model has {list_text(sorted(roots[1]))}.",
            Fault.PAIRING,
            "Load it into the class that saved it, or get the file that is made for this class.",
            ("missing-key",),
        )
    return None


def nothing_missing(found: Differences) -> Answer | None:
    """A model without parameters misses nothing, and nor does one that got all of its own."""
    if found.missing or found.misfits or len(set(map(layer_path, found.unexpected))) < 2:
        return None
    return Answer(
        "The model lacks these keys, and the text shows none that it misses. Either the file has "
        "more parts than the model, or the model has no parameters at all: its layers are in a "
        "plain list or dict, or are built later.",
        None,
        "Print `len(model.state_dict())` before the load. If it is 0, use nn.ModuleList or build "
        "the layers first: strict=False would load nothing.",
        ("unexpected-key", "unregistered-layers"),
        RUN,
    )


STRUCTURE_CAUSES = (_depth, _head, _other_names)
