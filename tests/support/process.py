"""The command line in a process of its own."""

import subprocess
import sys

COMMAND = [sys.executable, "-m", "checkpoint_doctor"]


def command_after(setup):
    """Return a command that runs some Python first, to change the program's surroundings."""
    return [sys.executable, "-c", f"{setup}\nfrom checkpoint_doctor.cli.main import main\nmain()"]


def run(*words, setup=None, **options):
    command = command_after(setup) if setup else COMMAND
    return subprocess.run(
        [*command, *map(str, words)],
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
        **options,
    )
