"""`--python`. scripts/old_environments.sh tries it with releases that are really old."""

import os
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
import torch
from torch import nn

import checkpoint_doctor as doctor
from checkpoint_doctor.model import interpreter
from checkpoint_doctor.probe import old_torch
from tests.support.files import save, write


@pytest.fixture
def other():
    """An environment with torch and a package of its own, and a checkpoint for that package."""
    folder = Path("project/my énv").absolute()
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    write(packages / "torch.pth", str(Path(torch.__file__).parents[1]))
    write(packages / "only_there.py", "import torch\ndef make(): return torch.nn.Linear(2, 3)")
    save({f"module.{key}": t for key, t in nn.Linear(2, 3).state_dict().items()}, "a.pt")
    return folder


def program(name, text):
    write(name, f"#!/bin/sh\n{text}\n")
    os.chmod(name, 0o755)


def test_the_named_environment_builds_the_model_and_the_next_command_keeps_it(cli, other):
    result = cli("inspect", "a.pt", "--model", "only_there:make", "--python", "project/my énv")
    assert result.status == 1
    assert f"torch {torch.__version__}" in result.said
    assert "--python 'project/my énv'" in result.said.partition("Next:")[2]


def test_the_setting_is_relative_to_its_file(other):
    write("project/ckpt-doctor.toml", 'python = "my énv"\nmodel = "only_there:make"')
    report = doctor.fix("a.pt", "b.pt", config="project/ckpt-doctor.toml")
    assert report.ok
    nn.Linear(2, 3).load_state_dict(torch.load("b.pt"))


def test_a_configuration_that_was_only_found_chooses_no_program(in_process, monkeypatch):
    from checkpoint_doctor.model import client

    asked, worker = [], client.Worker
    monkeypatch.setattr(client, "Worker", lambda spec: asked.append(spec.python) or worker(spec))
    write("ckpt-doctor.toml", 'python = "elsewhere"')
    path = save({})
    doctor.inspect(path, model="torch.nn:Identity")
    doctor.check(path, model="torch.nn:Identity", trust_config=True)
    doctor.check(path, model="torch.nn:Identity", python=Path("flag"))
    assert asked == [None, "elsewhere", "flag"]


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "CONDA_PREFIX", "PATH"])
def test_without_torch_the_active_environment_is_taken(other, monkeypatch, variable):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(variable, str(other / "bin" if variable == "PATH" else other))
    assert interpreter.interpreter_for(None) == sys.executable
    monkeypatch.setattr(interpreter, "_has_torch", lambda: False)
    assert Path(interpreter.interpreter_for(None)).parent == other / "bin"


@pytest.mark.parametrize(
    ("python", "cause"),
    [
        ("absent", "no such file, folder or command"),
        ("", "no such file, folder or command"),
        (".", "holds no Python"),
        ("a.pt", "cannot be run: Permission denied"),
        ("silent", "does not answer as a Python does"),
        ("old", "is Python 3.8, and building a model needs 3.9"),
        ("bare", "cannot be imported by"),
    ],
)
def test_what_cannot_build_a_model_is_named(cli, python, cause):
    program("silent", "true")
    program("old", "echo Python 3.8")
    venv.create("bare", symlinks=True)
    result = cli("inspect", save({}, "a.pt"), "--model", "torch.nn:Identity", "--python", python)
    assert result.status == 2
    assert cause in result.said
    assert "--python" in result.said


def test_it_is_not_dropped_silently_without_a_model(cli):
    result = cli("inspect", save({}), "--python", sys.executable)
    assert (result.status, "--python needs --model" in result.said) == (2, True)


def test_registrations_are_seen_without_torchs_hooks(monkeypatch):
    monkeypatch.setattr(old_torch, "hooks", None)
    seen, replacement = [], nn.Parameter(torch.ones(3))

    def hook(_module, name, _value):
        seen.append(name)
        return replacement if name == "bias" else None

    with old_torch.on_registration("parameter", hook), old_torch._OnMeta():
        layer = nn.Linear(2, 3)
    nn.Linear(2, 3)
    assert seen == ["weight", "bias"]
    assert layer.weight.is_meta
    assert layer.bias is replacement
