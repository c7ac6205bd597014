import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch

import checkpoint_doctor as doctor
from tests.support.files import write

NET = """\
import torch
class Net(torch.nn.Module):
    def __init__(self, width=8, classes=10, gain=1.0):
        super().__init__()
        self.body, self.fc = torch.nn.Linear(4, width), torch.nn.Linear(width, classes)
        self.gain = gain
    def forward(self, x):
        return self.fc(self.gain * self.body(x).tanh())
def show(model):
    print(round(model.eval()(torch.ones(4)).sum().item(), 4))
"""


class Project:
    """A person's folder, with net.py in it."""

    def __init__(self):
        write("net.py", NET)
        self.names = {}
        exec(NET, self.names)

    def write(self, path, text):
        write(path, textwrap.dedent(text))

    def trained(self, path, entries=None, **arguments):
        """Save a model, and return what a program prints that loads it rightly."""
        model = self.names["Net"](**arguments)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        state = model.state_dict()
        torch.save(state if entries is None else {"model": state, **entries}, path)
        return str(round(model(torch.ones(4)).sum().item(), 4))

    def cure(self, *words, **options):
        self.report = doctor.cure([sys.executable, *words], budget=300, **options)
        return self.report

    def printed_once_cured(self, *words, **options):
        report = self.cure(*words, apply=True, **options)
        assert report.cures and report.exit_status == 0, report.trials
        done = subprocess.run(report.cures[0].command, capture_output=True, text=True, check=True)
        return done.stdout.strip()

    def contents(self):
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def project(monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    os.mkdir("project")
    monkeypatch.chdir("project")
    return Project()
