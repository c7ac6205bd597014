"""The exceptions that reach a caller."""


class DoctorError(Exception):
    """The job could not be done. The text names the cause and the next step."""


class ReadError(DoctorError):
    """Bytes could not be fetched. This says nothing about the checkpoint's health."""


class NothingChosenError(DoctorError):
    """`--key` or `--only` names nothing in this file."""
