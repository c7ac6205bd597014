"""The `ckpt-doctor` program."""

import gc
import signal
import sys

from checkpoint_doctor.cli import quick
from checkpoint_doctor.cli.commands import COMMANDS
from checkpoint_doctor.cli.failures import run_reporting_failures

_ENDING_SIGNALS = [
    getattr(signal, name)
    for name in ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGXCPU")
    if hasattr(signal, name)
]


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


def _interrupt(*_: object) -> None:
    # A closing terminal sends its signal twice, and the second must not cut the cleaning short.
    for number in _ENDING_SIGNALS:
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def main() -> None:
    # So that a cancelled job or a lost terminal removes its temporary file, as Ctrl-C does.
    for number in _ENDING_SIGNALS:
        # Under nohup, it stays ignored.
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _interrupt)
    # One checkpoint's index lives until the end, so looking for garbage in it is wasted time.
    if sys.argv[1:2] != ["check"]:
        gc.disable()
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
