import runpy
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import checkpoint_doctor as doctor


class Job:
    """A program in job.py, run under `watch()` in this process, since a new one takes seconds."""

    def __init__(self, code, **modules):
        self.modules = list(modules)
        preamble = "import torch; from torch import nn\n"
        for name, text in {"job": code, **modules}.items():
            Path(f"{name}.py").write_text(preamble + textwrap.dedent(text))

    def alone(self):
        for name in self.modules:
            sys.modules.pop(name, None)
        return runpy.run_path(str(Path("job.py").resolve()))

    def watched(self, **options):
        self.error = self.names = None
        try:
            with doctor.watch(**options) as watched:
                self.names = self.alone()
        except Exception as error:
            self.error = error
        self.report = watched.report
        assert not [n for n in self.report.files[-1].notes if "could not examine" in n]
        return self

    @property
    def found(self):
        return [(f.rule, f.severity.value) for f in self.report.findings]

    @property
    def repairs(self):
        return [repair.rule for file in self.report.files for repair in file.repairs]

    @property
    def facts(self):
        return self.report.findings[0].facts

    def has(self, **fields):
        return {name: getattr(self.facts, name) for name in fields} == fields

    @property
    def said(self):
        return " ".join(f"{f.message} {f.hint}" for f in self.report.findings)

    def marks(self, number=0):
        """Return the comments on the lines that a finding names."""
        places = self.report.findings[number].locations
        lines = (Path(at.path).read_text().splitlines()[at.line - 1] for at in places)
        return [line.partition("# ")[2] for line in lines]

    def patched(self):
        self.watched(patch="cure.diff")
        subprocess.run(["git", "apply", "cure.diff"], check=True)
        return self.alone()


@pytest.fixture
def job(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return Job
