"""Errors about the entries of a trainer's dict: one that is absent, or all given to a model."""

import re

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.matching.known_names import WEIGHT_ENTRIES
from checkpoint_doctor.tracebacks.answer import INSPECT, RUN, Answer, Blame, Context
from checkpoint_doctor.tracebacks.differences import ListedKeys
from checkpoint_doctor.tracebacks.paste import last_error

_KEY_ERROR = re.compile(r"KeyError: '([\w. -]{1,99})'")
_CHECKPOINT = r"(?i:ckpt|checkpoint|chkpt|state_?dict|snapshot|torch\.load\(|\b(?:sd|state)\[)"
_TRAINING = re.compile(r"epoch|optim|scheduler|global_step|^iter|^args$|^config$|^meta$|^best_")
_WEIGHTS = re.compile(r"model|state_?dict|^net|^params|ema$|^generator$")
_OF_AN_OPTIMIZER = {"state", "param_groups"}


class KeyErrorOnEntry(Facts):
    """The program's line reads `entry` from a dict that has none."""

    rules = ("load-failure",)
    entry: str

    def words(self, reader: Reader) -> Words:
        return Words(
            f"The program reads the entry `{self.entry}`, and the dict has none.",
            "Check that this is the file that the program is meant to read, and list its entries "
            "with `ckpt-doctor inspect`.",
        )


class EntriesForWeights(Facts):
    """A model was given a dict with these `entries`, in place of its tensors."""

    rules = ("load-failure",)
    entries: tuple[str, ...]
    # The only one that has a usual name for weights.
    weights_entry: str | None

    def words(self, reader: Reader) -> Words:
        if set(self.entries) == _OF_AN_OPTIMIZER:
            return Words(
                "The model was given an optimizer's state.",
                "Give this to `optimizer.load_state_dict`, and look for the weights elsewhere.",
            )
        entry = f'`checkpoint["{self.weights_entry}"]`' if self.weights_entry else "one entry"
        return Words(
            f"The model was given a dict with {list_text(self.entries)}, as a trainer saves one.",
            f"Pass only {entry} to load_state_dict, if that holds this model's weights.",
        )


def absent_entry(failure: str) -> Answer | None:
    if not (error := _KEY_ERROR.match(last_error(failure))):
        return None
    key = error[1]
    code = failure[: failure.rindex(error[0])].rpartition('File "')[2].partition("\n")[2][-2000:]
    if not re.search(rf"""(?={_CHECKPOINT}).{{0,200}}\[["']{re.escape(key)}["']\]""", code):
        return None
    return Answer((KeyErrorOnEntry(entry=key),), None, command=RUN, context=Context.ANY_DATA)


def whole_checkpoint(found: ListedKeys) -> Answer | None:
    entries = found.unexpected
    if not entries or found.misfits or any("." in entry for entry in entries):
        return None
    known = [entry for entry in WEIGHT_ENTRIES if entry in entries]
    likely = known[:1] or [e for e in entries if _WEIGHTS.search(e) and not _TRAINING.search(e)]
    signs = (likely, found.missing, any(map(_TRAINING.search, entries)))
    if sum(map(bool, signs)) < 2 and set(entries) != _OF_AN_OPTIMIZER:
        return None
    facts = EntriesForWeights(
        entries=entries, weights_entry=likely[0] if len(likely) == 1 else None
    )
    command = RUN if facts.weights_entry else INSPECT
    return Answer((facts,), Blame.LOADING, ("nested-weights",), command)
