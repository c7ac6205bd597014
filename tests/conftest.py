import json
import shutil
import signal
import subprocess
from typing import NamedTuple

import pytest
import torch
from hypothesis import HealthCheck, settings

from checkpoint_doctor.cli.main import run
from checkpoint_doctor.diagnosis import arguments  # noqa: F401  (before WorkerModel is replaced)
from checkpoint_doctor.model import client
from checkpoint_doctor.model.torch_side.live import LiveModel

pytest.register_assert_rewrite("tests.support")

_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=60, derandomize=True, **_COMMON)
settings.register_profile("thorough", max_examples=2000, **_COMMON)
settings.load_profile("quick")

# A shell starts its background jobs with Ctrl-C ignored, and child processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    """Every test works in an empty folder of its own, at 80 columns, with a fixed seed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    torch.manual_seed(0)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def said(self):
        """All that was printed, without its line breaks."""
        return " ".join((self.out + self.err).split())


@pytest.fixture
def cli(capfd):
    """Run the command line in this process."""

    def invoke(*words):
        capfd.readouterr()
        status = run(list(map(str, words)))
        return Outcome(status, *capfd.readouterr())

    return invoke


@pytest.fixture
def spec(monkeypatch):
    """Turn a module into a --model spec that starts no worker, since each takes seconds."""
    modules = {}

    class InProcess(LiveModel):
        def __init__(self, model_spec):
            super().__init__(modules[model_spec.label])

        def close(self):
            pass

    monkeypatch.setattr(client, "WorkerModel", InProcess)

    def register(module):
        label = f"live:model{len(modules)}"
        modules[label] = module
        return label

    return register


def pytest_collection_modifyitems(items):
    if not shutil.which("unshare") or subprocess.call(["unshare", "-Urmn", "true"]):
        for item in (item for item in items if "needs_sandbox" in item.keywords):
            item.add_marker(pytest.mark.skip(reason="this system allows no namespaces"))
