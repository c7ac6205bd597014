"""What keeps a default load from opening a pickle, and the workarounds."""

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.core.torch_load import PYTHON_2_STRINGS
from checkpoint_doctor.rules.loading.pickle_globals import why_unavailable

_MOST_NAMED = 30
_EXTRACT = "`fix --extract` writes the weights alone, without running anything."


class DangerousGlobals(Facts):
    """The pickle names functions that can run commands or change files, and perhaps `others`."""

    rules = ("needs-unsafe-load",)
    told_apart_by = ("names",)
    names: tuple[str, ...]
    others: tuple[str, ...]
    # Whether the format's loader refuses them by default.
    is_refused: bool
    can_extract: bool

    def words(self, reader: Reader) -> Words:
        message = (
            f"Unpickling this file would call {list_text(self.names, _MOST_NAMED)}, which can run "
            "a command or code, or change files, on your machine. "
        )
        message += "A default load refuses it." if self.is_refused else "Its loader does not ask."
        if self.others:
            message += f" It also names {list_text(self.others, _MOST_NAMED)}."
        hint = "Never load it with weights_only=False."
        return Words(message, f"{hint} {_EXTRACT}" if self.can_extract else hint)


class CalledGlobals(Facts):
    """The format's loader has no safe mode, and imports and calls these names."""

    rules = ("needs-unsafe-load",)
    told_apart_by = ("names",)
    names: tuple[str, ...]
    can_extract: bool

    def words(self, reader: Reader) -> Words:
        return Words(
            f"The pickles name {list_text(self.names, _MOST_NAMED)}, which this format's loader "
            "imports and calls.",
            _EXTRACT if self.can_extract else "Load it only if you trust it.",
        )


class RefusedPickle(Facts):
    """A default load refuses `names` or `features`. Each workaround was checked for this file."""

    rules = ("needs-unsafe-load",)
    told_apart_by = ("names", "features", "drop")
    names: tuple[str, ...]
    features: tuple[str, ...]
    # The names that even an unsafe load cannot make on this system.
    unavailable: tuple[str, ...]
    # The call that opens the whole file.
    unsafe_load: str
    can_rewrite: bool = False
    can_extract: bool = False
    has_optimizer: bool = False
    # `fix` makes it open by default with `--plain`, if set, and `--drop` for each of these keys.
    plain: bool = False
    drop: tuple[str, ...] = ()
    # Python after which a default load opens it.
    allowing_line: str | None = None
    # Under `run`: the line whose `weights_only` refused the file, and whether a library has it.
    call: str | None = None
    is_library_call: bool = False

    @property
    def unsafe_load_fails(self) -> bool:
        return bool(self.unavailable) or PYTHON_2_STRINGS in self.features

    def words(self, reader: Reader) -> Words:
        if self.can_rewrite and self.call is None:
            return Words(self._message(), "`fix` writes it as torch.save does by default.")
        # A program may need every entry, so its file is best left as it is.
        advice = [self._at_the_call()] if self.call else self._rewrites()
        # This comes last, since it ends in a line of code.
        if self.allowing_line:
            advice.append(
                "To keep the file as it is, if you trust these names and can import them, run this "
                f"before loading: `{self.allowing_line}`"
            )
        elif self.unavailable:
            advice.append("The whole file opens only on a system that has those classes.")
        elif self.call is None:
            advice.append(f"To open the whole file, if you trust it, use `{self.unsafe_load}`.")
        return Words(self._message(), " ".join(advice))

    def _message(self) -> str:
        if self.names:
            message = f"The pickle names {list_text(self.names, _MOST_NAMED)}"
        else:
            message = f"The file holds only plain data, but uses {list_text(self.features)}"
        message += ", which a default load refuses."
        causes = [f"{name} {why_unavailable(name)}" for name in self.unavailable]
        if PYTHON_2_STRINGS in self.features:
            causes.append("Python 2 wrote it, with strings that are not UTF-8")
        if causes:
            message += f" Even an unsafe load fails here: {'; '.join(causes)}."
        if any(name.startswith("__main__.") for name in self.names):
            message += " A name in `__main__` must be defined by the script that loads the file."
        return message

    def _at_the_call(self) -> str:
        if not self.is_library_call:
            return f"If you trust the file, pass `weights_only=False` at {self.call}."
        return (
            f"A library makes the call, at {self.call}. If you trust the file, pass "
            "`weights_only=False` if the library takes it, or set "
            "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1 for this command."
        )

    def _rewrites(self) -> list[str]:
        advice = []
        if self.drop:
            flags = ["--plain"] if self.plain else []
            flags += [f"--drop {key}" for key in self.drop]
            advice.append(f"`fix {' '.join(flags)}` leaves out only what is refused.")
        elif self.plain:
            advice.append("`fix --plain` turns these into plain data, and keeps everything else.")
        if self.can_extract and self.has_optimizer:
            advice.append(
                "`fix --extract` writes the weights alone, without the optimizer's state."
            )
        elif self.can_extract:
            advice.append(_EXTRACT)
        if advice:
            advice.append("A program that expects the objects themselves cannot use such a file.")
        return advice
