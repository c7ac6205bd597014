"""Watching changes no result, and `--fix` mends only what would have ended the program."""

import sys

import pytest
import torch

import checkpoint_doctor as doctor
from tests.support.files import write

LOADED = """
    torch.save(nn.Linear(1, 1).state_dict(), "w.pt")
    nn.Linear(1, 1).load_state_dict(torch.load("w.pt"))
    class Net(nn.Module):
        def forward(self, x):
            return nn.Softmax(dim=-1).eval()(x) + len(self.state_dict())
    class Tenfold(nn.Module):
        def __call__(self, x):
            return super().__call__(x) * 10
    class Layer(nn.Linear, Tenfold): pass
    def dump(x: torch.Tensor):
        torch.save(x, "x.pt")
        return x
    x = torch.arange(2.0)
"""


@pytest.mark.parametrize(
    "result",
    [
        "torch.compile(Net(), backend='eager', fullgraph=True)(x)",
        "torch.export.export(Net(), (x,), strict=True).module()(x)",
        "Layer(2, 2)(x)",
        "torch.jit.script(dump)(x)",
    ],
)
def test_an_idiom_gives_what_it_gives_alone(job, result):
    program = job(f"    torch.manual_seed(0){LOADED}    result = {result}").watched()
    assert (program.error, program.found) == (None, [])
    assert torch.equal(program.names["result"], program.alone()["result"])


@pytest.mark.parametrize(
    ("code", "zeros"),
    [
        ("w.view(-1).narrow(0, 0, 3).zero_()", 3),
        ("for row in w.view(2, 3): row.data.zero_()", 6),
        ("def flat(x): return x.view(-1)\nnn.ReLU(inplace=True)(flat(w))", 6),
        ("def clear(x): x[:2] = 0\nclear(w.view(-1))", 2),
        ("v = w.view(-1); w.zero_(); w = v + 0", 6),
        ("with torch.inference_mode(): w = w * 1; torch.zeros(6, out=w.view(-1))", 6),
    ],
)
def test_a_write_through_a_mended_view_lands_or_the_error_stands(job, code, zeros):
    program = job(f"w = -torch.ones(2, 3).t()\n{code}\nzeros = int((w == 0).sum())")
    program.watched(fix=True)
    assert "view size" in str(program.error) if program.error else program.names["zeros"] == zeros


def test_a_mended_view_saves_and_trains_as_a_plain_tensor(job):
    program = job("""
        w = torch.ones(2, 3, requires_grad=True)
        (w.t().view(-1) * 2).sum().backward()
        torch.save(w.detach().t().view(-1), "v.pt")""").watched(fix=True)
    assert program.names["w"].grad.tolist() == [[2] * 3] * 2
    assert type(torch.load("v.pt")) is torch.Tensor


@pytest.mark.parametrize(
    ("guard", "is_mended"),
    [
        ("try: load()\nexcept (KeyError, RuntimeError): own = True", False),
        ("try: load()\nexcept: own = True", False),
        ("import contextlib\nwith contextlib.suppress(Exception): load()\nown = True", False),
        ("try: load()\nexcept KeyError: own = True", True),
        ("try: load()\nexcept Exception: print('failed'); raise", True),
        ("try: pass\nexcept Exception: pass\nelse: load()", True),
    ],
)
@pytest.mark.parametrize(
    "failure",
    ["m.load_state_dict({'model': m.state_dict()})", "torch.ones(2, 3).t().view(-1)"],
)
def test_an_error_that_the_program_would_catch_is_left_to_it(job, guard, is_mended, failure):
    program = job(f"m = nn.Linear(1, 1)\ndef load(): {failure}\n{guard}").watched(fix=True)
    assert (bool(program.repairs), "own" in program.names) == (is_mended, not is_mended)


SUITE = """
import pytest, torch
def net():
    return torch.nn.Sequential(torch.nn.Linear(2, 2))
def test_round_trip():
    torch.save(net().state_dict(), "w.pt")
    net().load_state_dict(torch.load("w.pt"))
def test_forward():
    net().eval()(torch.ones(2))
def test_refusal():
    with pytest.raises(RuntimeError):
        net().load_state_dict({})
def test_gaps():
    torch.save({"labels": torch.tensor([1.0, float("nan")])}, "data.pt")
"""


def test_a_sound_test_suite_passes(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    write("test_net.py", SUITE)
    report = doctor.run([sys.executable, "-m", "pytest", "-q", "test_net.py"])
    assert (report.program_status, report.findings) == (0, ())
