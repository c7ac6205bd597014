import os
import pickle
import sys
import types

import pytest

from checkpoint_doctor.model import client
from checkpoint_doctor.model.worker import RequestError
from checkpoint_doctor.probe.failures import failure_of
from checkpoint_doctor.probe.requests.registry import handler_for
from checkpoint_doctor.probe.session import Session


@pytest.fixture
def in_process(monkeypatch, tmp_path):
    """Answer the probe's requests here, without the guard, since a worker is slow to start."""

    def forget_imports():
        for name, module in list(sys.modules.items()):
            known = vars(module) if isinstance(module, types.ModuleType) else {}
            folders = known.get("__path__")
            folders = folders if isinstance(folders, list) else getattr(folders, "_path", ())
            places = [known.get("__file__"), *folders]
            if any(str(place).startswith(str(tmp_path)) for place in places):
                del sys.modules[name]
        sys.path_importer_cache.clear()

    class Worker:
        def __init__(self, spec):
            forget_imports()
            self._label = spec.label
            self._session = Session(os.getcwd(), types.SimpleNamespace(diverted={}))

        def send(self, kind, **fields):
            self._request = kind, pickle.loads(pickle.dumps(fields))

        def reply(self):
            kind, fields = self._request
            try:
                return pickle.loads(pickle.dumps(handler_for(kind)(self._session, **fields)))
            except BaseException as error:
                raise RequestError(self._label, failure_of(error)) from None

        def ask(self, kind, **fields):
            self.send(kind, **fields)
            return self.reply()

        def stop(self):
            pass

        close = stop

    monkeypatch.setattr(client, "Worker", Worker)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "argv", list(sys.argv))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    forget_imports()
