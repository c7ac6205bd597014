"""Imports the module that `--model` names."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any


def import_source(spec: dict[str, Any]) -> ModuleType:
    sys.argv = [spec["target"]]
    if spec["kind"] == "module":
        sys.path.insert(0, os.getcwd())
        return importlib.import_module(spec["target"])
    path = os.path.realpath(spec["target"])
    sys.path.insert(0, os.path.dirname(path))
    sys.path.append(os.getcwd())
    name = os.path.splitext(os.path.basename(path))[0].replace(".", "_")
    # Never `__main__`, which would start the file's training; never a module that is in use.
    name = f"_model_{name}" if name in sys.modules else name
    loader = importlib.machinery.SourceFileLoader(name, path)
    module_spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert module_spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(module_spec)
    loader.exec_module(module)
    return module
