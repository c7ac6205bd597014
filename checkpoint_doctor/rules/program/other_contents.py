"""A program that takes a file for something else than it holds."""

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.probe.hooks.events import Misuse, PartKind
from checkpoint_doctor.rules.interface import Rule, checked_elsewhere

_MOST_ENTRIES = 12
_KINDS = {
    "weights": "a state dict",
    "optimizer": "an optimizer's state dict",
    "module": "a whole pickled model",
    "tensor": "one tensor",
    "none": "None",
}


class OtherContents(Facts):
    """The program failed on the part `place` of what it loaded, which is of the kind `found`."""

    rules = ("other-contents",)
    place: str
    found: PartKind
    type_name: str
    # The first few, and how many there are.
    entries: tuple[str, ...]
    entry_count: int
    # The entry that it read; or else how Python's error ends, such as "is not callable".
    key: str | None
    error: str | None
    # The state dicts and models within it, by their subscripts.
    within: dict[str, PartKind]

    def words(self, reader: Reader) -> Words:
        subject = f"`{self.place}` of what was loaded" if self.place else "What was loaded"
        what = _KINDS.get(self.found, f"of type {self.type_name}")
        if self.entries:
            rest = self.entry_count - len(self.entries)
            what += f", with {', '.join(self.entries)}" + (f" and {rest:,} more" if rest else "")
        if self.key is not None:
            message = f"The program reads `{self.key}`, which is not there. {subject} is {what}."
        elif self.error is not None:
            message = f"{subject} {self.error}: it is {what}."
        else:
            message = f"load_state_dict takes a dict. {subject} is {what}."
        if self.within:
            parts = (f"{_KINDS[kind]} under `{place}`" for place, kind in self.within.items())
            message += f" It holds {list_text(parts)}."
        if self.found == "module":
            return Words(message, "Use it as the model, or take its weights with `.state_dict()`.")
        if self.key is None and self.found in ("weights", "optimizer"):
            return Words(message, "Build the object, and give this to its `load_state_dict`.")
        return Words(message)


def facts_of(misuse: Misuse) -> OtherContents:
    at, contents = misuse["at"], misuse["contents"]
    keys = contents[at]["keys"] or []
    return OtherContents(
        place=_subscripts(at),
        found=contents[at]["kind"],
        type_name=contents[at]["type_name"],
        entries=tuple(keys[: 3 if contents[at]["kind"] == "weights" else _MOST_ENTRIES]),
        entry_count=len(keys),
        key=misuse["key"],
        error=misuse["error"],
        within={
            _subscripts(place[len(at) :]): part["kind"]
            for place, part in contents.items()
            if place != at and place[: len(at)] == at
            if part["kind"] in ("weights", "optimizer", "module")
        },
    )


def _subscripts(at: tuple[str, ...]) -> str:
    return "".join(f"[{name!r}]" for name in at)


RULE = Rule(
    "other-contents",
    checked_elsewhere,
    summary="The program expects other contents than the file has",
)
