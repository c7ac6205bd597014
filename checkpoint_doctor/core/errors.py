"""The exceptions that reach a caller."""


class DoctorError(Exception):
    """The job could not be done. The text names the cause and the next step."""


class ErrorWithCode(DoctorError):
    """Its text ends in lines of code, which are shown as they are."""

    def __init__(self, message: str, lines: tuple[str, ...]) -> None:
        super().__init__(message, lines)
        self.message, self.lines = message, lines

    def __str__(self) -> str:
        return "\n    ".join((self.message, *self.lines))


class ReadError(DoctorError):
    """Bytes could not be fetched. This says nothing about the checkpoint's health."""


class NothingChosenError(DoctorError):
    """`--key` or `--only` names nothing in this file."""
