"""What all facts about a file's fit to a model share, and how their words are put together."""

import json
from typing import Any, NamedTuple

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Safety
from checkpoint_doctor.core.loaders import LOAD_STATE_DICT, Loader
from checkpoint_doctor.core.model import ArgumentChange
from checkpoint_doctor.core.shell import command_text
from checkpoint_doctor.core.text import list_text, shorten


class Phrases(NamedTuple):
    problem: str
    # What the loader does about it.
    outcome: str = ""
    # What to change in the model or the program.
    advice: str = ""
    # What the repair does. It continues "`fix` ...".
    repair: str = ""


class Rebuilt(NamedTuple):
    """The model was built again with these arguments, and the file was held against it."""

    arguments: dict[str, Any]
    changes: tuple[ArgumentChange, ...]
    # The keys that still did not fit.
    remaining: tuple[str, ...]
    in_own_config: bool

    @property
    def option(self) -> tuple[str, str]:
        return "--model-args", json.dumps(self.arguments, default=repr)

    def words(self) -> Words:
        changes, option = list_text(map(_change_text, self.changes), 8), command_text(self.option)
        advice = f"Build the model with {option}."
        if self.remaining:
            left = list_text(self.remaining)
            return Words(f"With {changes}, the model fits except for {left}.", advice)
        if self.in_own_config:
            advice = f"`fix` writes that into config.json, given {option}."
        return Words(f"The model fits with {changes}.", advice)


def _change_text(change: ArgumentChange) -> str:
    given, needed = (
        shorten(json.dumps(value, default=repr), 120) for value in (change.given, change.needed)
    )
    return f"`{change.name}` = {needed} in place of {given}"


class Mismatch(Facts):
    """A convention gives the fields of its subclass. The rule that reports it adds these."""

    loader: Loader = LOAD_STATE_DICT
    repair: Safety | None = None
    # None where the repair does not concern an optimizer.
    optimizer_follows: bool | None = None
    rebuilt: Rebuilt | None = None
    # The model needs arguments, and none that were tried fit the file.
    arguments_are_guessed: bool = False

    def phrases(self) -> Phrases:
        raise NotImplementedError

    def words(self, reader: Reader) -> Words:
        problem, outcome, advice, repair = self.phrases()
        if reader is Reader.ERROR_TEXT:
            return Words(problem, advice)
        if self.arguments_are_guessed:
            return Words(
                "I cannot tell whether the file fits, since the model was built with guessed "
                f"arguments. {problem}",
                "Give the real arguments with --model-args. Or put `ckpt-doctor run --` in front "
                "of your own program, which builds the real model.",
            )
        if self.rebuilt:
            fits, advice = self.rebuilt.words()
            problem = f"{fits} {problem}"
        offer = self._offer(repair, reader)
        return Words(f"{problem} {outcome}".strip(), f"{advice} {offer}".strip())

    def _offer(self, does: str, reader: Reader) -> str:
        if self.repair is None:
            return ""
        is_safe = self.repair is Safety.SAFE
        if reader is Reader.PROGRAM:
            return f"`run --fix` {does}." if is_safe and self.loader.copies else ""
        offer = f"`fix {'--model' if is_safe else '--unsafe'}` {does}."
        if self.optimizer_follows is None:
            return offer
        if self.optimizer_follows:
            return f"{offer} The optimizer's state follows its parameters."
        return f"{offer} The optimizer's state does not follow, so resume with a fresh optimizer."
