"""The arguments that a search may vary, and the values that it has given them."""

import copy
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

# An argument's name, then those of the fields within it.
Path = tuple[str, ...]
# The values that differ from the model as it was given.
Values = dict[Path, Any]

# These change no key or shape, or would fetch or run something.
_LEFT_ALONE = re.compile(
    r"pretrain|download|trust_remote|verbose|progress|device|dtype|seed|_token_ids?$|^[_$]"
    r"|^(use_cache|return_dict|output_(attentions|hidden_states)|id2label|label2id|architectures)$"
)
_KINDS = {bool: "bool", int: "int", float: "float", str: "text", list: "list", dict: "mapping"}


@dataclass(frozen=True, slots=True)
class ArgumentKnob:
    """One argument of the constructor, or one field within an argument."""

    path: Path
    # bool, int, float, text, list, mapping, unknown; or record, whose fields are knobs too.
    kind: str
    required: bool = False
    # What the model gets unless the search says otherwise.
    default: Any = None
    choices: tuple[Any, ...] = ()
    # Whether the user gave that value.
    given: bool = False

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def is_varied(self) -> bool:
        return self.kind != "record" and not _LEFT_ALONE.search(self.path[-1])


def kind_of(value: object) -> str:
    return _KINDS.get(type(value), "unknown")


def as_lists(value: Any) -> Any:
    """Return a value as JSON would give it back."""
    if isinstance(value, dict):
        return {name: as_lists(item) for name, item in value.items()}
    return [as_lists(item) for item in value] if isinstance(value, list | tuple) else value


def knobs_from(rows: Iterable[dict[str, Any]], given: dict[str, Any]) -> dict[Path, ArgumentKnob]:
    knobs = {}
    for row in rows:
        default, choices = as_lists(row.get("default")), tuple(row.get("choices", ()))
        knobs[row["path"]] = ArgumentKnob(
            row["path"], row["kind"], "default" not in row, default, choices
        )
    for path, value in leaves(given, ()):
        known = knobs.get(path) or ArgumentKnob(path, kind_of(value))
        # The constructor's own default is a value that it is known to take.
        if isinstance(known.default, str) and known.default not in (value, *known.choices):
            known = replace(known, choices=(*known.choices, known.default))
        knobs[path] = replace(known, required=False, default=as_lists(value), given=True)
        # What is given for a mapping takes the place of its default.
        for above in (path[:length] for length in range(1, len(path))):
            knobs[above] = ArgumentKnob(above, "record", given=True)
    return knobs


def leaves(values: dict[str, Any], at: Path) -> Iterator[tuple[Path, Any]]:
    for name, value in values.items():
        if isinstance(value, dict) and value and all(isinstance(key, str) for key in value):
            yield from leaves(value, (*at, name))
        else:
            yield (*at, name), value


def arguments_for(given: dict[str, Any], values: Values) -> dict[str, Any]:
    arguments = dict(given)
    for path, value in sorted(values.items(), key=lambda item: len(item[0])):
        holder = arguments
        for name in path[:-1]:
            holder[name] = dict(holder.get(name) or {})
            holder = holder[name]
        holder[path[-1]] = copy.deepcopy(value)
    return arguments


def fetches_weights(name: str, value: object) -> bool:
    """Recognise `pretrained=True`. The file has the weights, so a search may turn it off."""
    return "pretrain" in name and value is True
