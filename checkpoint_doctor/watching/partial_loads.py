"""Judges a load that did not fail, and left some of the model as it was."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from math import prod

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.keys import split_layer
from checkpoint_doctor.core.text import percent_text
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.matching.known_names import HEADS, MOST_IN_A_HEAD
from checkpoint_doctor.matching.names import part_of
from checkpoint_doctor.watching.journal import Item


def _is_named_as_head(name: str) -> bool:
    """Attention has heads too."""
    return HEADS.has(name) and not re.search("att(n|ention)", name)


def is_head(names: Collection[str], sizes: Mapping[str, int]) -> bool:
    """Tell whether some of a model's parameters are its head, or end it without being its body."""
    # A norm whose weight was loaded is wrong without its statistics.
    if any(name.replace("running_mean", "weight") not in names for name in names):
        return False
    unnamed = [name for name in sizes if name in names and not _is_named_as_head(name)]
    body = [name for name in sizes if name not in names]
    if not body or not unnamed:
        return bool(body)
    order = [name for name in sizes if not _is_named_as_head(name)]
    if len(unnamed) > MOST_IN_A_HEAD or order[-len(unnamed) :] != unnamed:
        return False
    # The last of a stack of equal blocks belongs to the body.
    blocks = {(*split_layer(name)[::2], sizes[name]) for name in body}
    return not all((*split_layer(name)[::2], sizes[name]) in blocks for name in unnamed)


def _is_a_whole_part(fit: Fit, items: list[Item]) -> bool:
    """Tell whether the file fits some of the model's parts in full, as a backbone does."""
    loaded = {part_of(pair.wanted.name) for pair in fit.pairs}
    return (
        bool(loaded)
        and all(item.rule in ("missing-key", "unexpected-key") for item in items)
        and not any(claim.rule == "missing-key" for claim in fit.claims)
        and loaded.isdisjoint(map(part_of, fit.missing))
    )


def without_filled(items: Iterable[Item], filled: Collection[str]) -> Iterator[Item]:
    """What an earlier load has filled is not missing."""
    for item in items:
        if item.rule != "missing-key" or not filled:
            yield item
        elif keys := tuple(key for key in item.diagnosis.keys if key not in filled):
            yield replace(item, diagnosis=item.diagnosis._replace(keys=keys))


def as_partial(
    items: Iterable[Item],
    fit: Fit,
    missed: Collection[str],
    lacking: Collection[str],
    *,
    trains: bool = False,
) -> Iterator[Item]:
    """`missed` is what this load left out, and `lacking` the part that no other load has filled."""
    parameters = (t for t in fit.model.tensors.values() if t.parameter and t.tied_to is None)
    sizes = {tensor.name: prod(tensor.shape or ()) for tensor in parameters}
    is_told, items = False, list(items)
    partners = {tensor.key: wanted.name for tensor, wanted in fit.partners().items()}
    is_a_start = trains and _is_a_whole_part(fit, items)
    for item in items:
        rule, found = item.rule, item.diagnosis
        left_out = lacking if item.rule == "missing-key" else missed
        if item.rule == "missing-key":
            found = found._replace(keys=tuple(key for key in found.keys if key in lacking))
            if not found.keys:
                continue
        if item.rule == "shape-mismatch":
            outcome = "They are skipped, and keep their random values."
            found = found._replace(
                message=found.message.replace('Loading fails with "size mismatch".', outcome)
            )
        afresh = {"missing-key": found.keys, "shape-mismatch": lacking}.get(item.rule)
        if item.rule == "renamed-keys" and found.severity is not Severity.INFO:
            targets = [partners[key] for key in found.keys if key in partners]
            if (
                targets
                and not any(name in lacking for name in targets)
                and set(targets) & {*missed}
            ):
                continue
            # An old head and a new one have much the same shapes.
            if found.message.startswith("These look") and is_head(targets, sizes):
                message = (
                    "The file has nothing under these names, so they keep their random values."
                )
                found, afresh = found._replace(keys=tuple(targets), message=message), targets
                rule = "missing-key"
        if afresh is not None and is_head(afresh, sizes):
            hint = "Nothing to do, if these are meant to start afresh, as a new head is."
            found = found._replace(severity=Severity.INFO, hint=hint, repair=None)
        elif afresh is not None and is_a_start:
            hint = "Nothing to do, if the file is a pretrained part, and these are to be trained."
            found = found._replace(severity=Severity.INFO, hint=hint, repair=None)
        elif item.rule == "unexpected-key":
            is_empty = not fit.shares_any_tensor and not lacking and bool(missed)
            found = found._replace(severity=Severity.ERROR if is_empty else Severity.INFO)
        if found.side is Side.PAIR and left_out and not is_told and item.rule != "dtype-mismatch":
            share = 1 - sum(sizes.get(name, 0) for name in left_out) / max(sum(sizes.values()), 1)
            loaded = f"{percent_text(share)} of the model's parameters were loaded."
            found, is_told = (
                found._replace(message=f"{loaded[0].upper()}{loaded[1:]} {found.message}"),
                True,
            )
        yield replace(item, rule=rule, diagnosis=found)
