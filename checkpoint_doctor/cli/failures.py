"""Turns every failure into a short message and exit status 2."""

import sys
from typing import Any

from checkpoint_doctor.cli import terminal
from checkpoint_doctor.cli.parameters import Command
from checkpoint_doctor.core.errors import DoctorError, ErrorWithCode
from checkpoint_doctor.files.credentials import without_credentials
from checkpoint_doctor.report.text.page import Page

COULD_NOT_RUN = 2
INTERRUPTED = 130


def run_reporting_failures(command: Command, arguments: dict[str, Any]) -> int:
    try:
        return command(**arguments)
    except KeyboardInterrupt:
        _say("Interrupted. No file was left half written.")
        return INTERRUPTED
    except Exception as error:
        given = (value if isinstance(value, list) else [value] for value in arguments.values())
        words = [word for values in given for word in values if isinstance(word, str)]
        if arguments.get("debug"):
            import traceback

            terminal.write(without_credentials(traceback.format_exc(), words), sys.stderr)
        code = error.lines if isinstance(error, ErrorWithCode) else ()
        _say(*(without_credentials(text, words) for text in (_explain(error), *code)))
        return COULD_NOT_RUN


def say_failure(error: Exception) -> None:
    _say(_explain(error))


def _explain(error: Exception) -> str:
    if isinstance(error, ErrorWithCode):
        return error.message
    if isinstance(error, DoctorError):
        return str(error)
    if isinstance(error, MemoryError):
        return "Memory ran out. Try --jobs 1, or allow the process more."
    if isinstance(error, OSError):
        return f"{error.filename or 'Reading or writing failed'}: {error.strerror or error}."
    return (
        f"ckpt-doctor itself failed ({type(error).__name__}: {error}). Please report what --debug "
        "prints."
    )


def _say(message: str, *code: str) -> None:
    page = Page(terminal.width())
    page.paragraph(message, ("error: ", "bold red"))
    for line in code:
        page.add(f"    {line}")
    if sys.stderr is not None:
        terminal.show(page, sys.stderr)
