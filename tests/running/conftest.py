import pickle
import sys
from types import SimpleNamespace

import pytest
import torch

from checkpoint_doctor.model import adaptable, client, forward, port
from checkpoint_doctor.model.worker import RequestError
from checkpoint_doctor.probe.failures import failure_of
from checkpoint_doctor.probe.requests.registry import handler_for
from checkpoint_doctor.probe.session import Session


class InProcessWorker:
    """Answers as the probe's process would, without the seconds that starting one takes."""

    def __init__(self, spec):
        self.label, self.session = spec.label, Session(".", SimpleNamespace(diverted=[]))

    def send(self, kind, /, **fields):
        self.request = kind, fields

    def reply(self):
        kind, fields = self.request
        try:
            return pickle.loads(pickle.dumps(handler_for(kind)(self.session, **fields)))
        except Exception as error:
            raise RequestError(self.label, failure_of(error)) from error

    def ask(self, kind, /, **fields):
        self.send(kind, **fields)
        return self.reply()

    def stop(self):
        pass

    close = stop


@pytest.fixture
def in_process(monkeypatch, tmp_path):
    for module in (adaptable, client, forward, port):
        monkeypatch.setattr(module, "Worker", InProcessWorker)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "argv", list(sys.argv))
    for backend in (torch.backends.mkldnn, torch.backends.cudnn):
        monkeypatch.setattr(backend, "enabled", backend.enabled)
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)
    torch.backends.mha.set_fastpath_enabled(True)
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
