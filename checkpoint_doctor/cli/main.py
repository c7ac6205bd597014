"""The `ckpt-doctor` program."""

import gc
import signal
import sys

from checkpoint_doctor.cli import quick
from checkpoint_doctor.cli.commands import COMMANDS
from checkpoint_doctor.cli.failures import run_reporting_failures


def run(words: list[str]) -> int:
    command = COMMANDS.get(words[0]) if words else None
    arguments = quick.parse(command, words[1:]) if command else None
    if command is not None and arguments is not None:
        return run_reporting_failures(command, arguments)
    from checkpoint_doctor.cli.app import make_app

    try:
        make_app(words=words)(words, prog_name="ckpt-doctor")
    except SystemExit as ending:
        return ending.code if isinstance(ending.code, int) else 0
    return 0


def main() -> None:
    # So that a cancelled CI job removes its temporary file, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # One checkpoint's index lives until the end, so looking for garbage in it is wasted time.
    if sys.argv[1:2] != ["check"]:
        gc.disable()
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
