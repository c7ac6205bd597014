"""The program as a process: terminals, pipes, encodings and imports."""

import contextlib
import os
import subprocess

import pytest
import torch

from checkpoint_doctor import __version__
from checkpoint_doctor.cli.commands import COMMANDS
from tests.support import process
from tests.support.files import save, transposed, weights


def on_a_terminal(*words, setup="", **environment):
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    with subprocess.Popen(
        [*process.command_after(setup), *words],
        stdout=theirs,
        stderr=theirs,
        env=inherited | {"TERM": "xterm"} | environment,
    ):
        os.close(theirs)
        output = b""
        # Linux ends a terminal's output with an error.
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as screen:
            while block := screen.read(4096):
                output += block
    return output.decode()


def test_colour_goes_to_terminals_only(cli):
    save(transposed())
    assert "\x1b[" in on_a_terminal("inspect", "in.pt")
    assert "\x1b" not in on_a_terminal("inspect", "in.pt", "--fast", NO_COLOR="1")
    assert "\x1b" not in cli("inspect", "in.pt").out


def test_long_work_shows_a_bar_on_a_terminal_only():
    at_once = "import checkpoint_doctor.cli.terminal as t; t._QUIET_SECONDS = -1"
    assert "reading" in on_a_terminal("inspect", save(weights()), setup=at_once)
    assert process.run("inspect", "in.pt", setup=at_once).stderr == ""


def test_a_closed_pipe_keeps_the_exit_status_and_says_nothing():
    save(weights(3000) | transposed())
    command = [*process.COMMAND, "inspect", "in.pt", "--all"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as running:
        running.stdout.close()
        assert (running.stderr.read(), running.wait()) == (b"", 1)


def test_an_ascii_terminal_gets_ascii():
    save({"clé": torch.randn(50)}, "modèle.pt")
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    result = process.run("inspect", "modèle.pt", "--stats", env=ascii_only)
    assert (result.returncode, result.stdout.isascii()) == (0, True)
    assert "cl\\xe9" in result.stdout


def test_a_fast_inspection_imports_nothing_heavy():
    heavy = ["torch", "numpy", "typer", "rich", "fsspec"]
    absent = f"import sys; sys.modules.update(dict.fromkeys({heavy}))"
    result = process.run("inspect", save(weights()), "--fast", setup=absent)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_traceback_needs_debug(cli):
    assert "Traceback" not in cli("inspect", "gone.pt").err
    result = cli("inspect", "gone.pt", "--debug")
    assert (result.status, "Traceback" in result.err) == (2, True)


@pytest.mark.parametrize("words", [[], ["mend"], ["inspect"], ["check", "--format", "yaml"]])
def test_bad_usage_is_exit_2(cli, words):
    assert cli(*words).status == 2


def test_version_help_and_completion(cli):
    assert cli("--version").out == f"ckpt-doctor {__version__}\n"
    for name in COMMANDS:
        assert f"Examples:\n    ckpt-doctor {name}" in cli(name, "--help").out
    typing = {"_CKPT_DOCTOR_COMPLETE": "complete_bash", "COMP_CWORD": "2"}
    typing["COMP_WORDS"] = "ckpt-doctor fix --sal"
    assert process.run(env=os.environ | typing).stdout.split() == ["--salvage"]
