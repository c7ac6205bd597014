"""The probe must run under an older Python, where ckpt-doctor is not installed."""

import ast
import io
import pickle
import sys

import pytest

from checkpoint_doctor.probe.plain_data import encode, read_message
from checkpoint_doctor.probe.requests.registry import KINDS
from tests.support import ROOT

PROBE = ROOT / "checkpoint_doctor/probe"


@pytest.mark.parametrize("path", sorted(PROBE.rglob("*.py")), ids=lambda path: path.stem)
def test_it_needs_only_python_3_9_and_torch(path):
    depth = len(path.relative_to(PROBE).parts)
    for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))):
        # 3.9 refuses `x[y := z]`, which this parser lets pass.
        assert not (isinstance(node, ast.Subscript) and isinstance(node.slice, ast.NamedExpr))
        if isinstance(node, ast.ImportFrom) and node.level:
            assert node.level <= depth
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module] if hasattr(node, "module") else [a.name for a in node.names]
            assert {name.split(".")[0] for name in names} <= {*sys.stdlib_module_names, "torch"}


def test_every_request_is_registered():
    files = {path.stem for path in (PROBE / "requests").glob("*.py")}
    assert files - {"__init__", "registry"} == set(KINDS)


def test_a_message_holds_only_plain_data():
    message = {"shapes": {"w": (2, 3)}, "seconds": 0.5, "error": None}
    stream = io.BytesIO(encode(message) + encode([ast.Name]))
    assert read_message(stream) == message
    with pytest.raises(pickle.UnpicklingError, match="Name"):
        read_message(stream)
