"""Models built by a real worker process. Each start takes seconds, so the cases are few."""

import json

import pytest
import torch
from torch import nn

import checkpoint_doctor as doctor
from fixtures.models import Gaussian
from tests.support import FIXTURES, process
from tests.support.files import save, write
from tests.support.judge import finding, load_fails, notes


def test_an_expanded_buffer_is_the_models_fault_and_no_rewrite_mends_it(cli):
    source, model = FIXTURES / "broken/gaussian.pt", f"{FIXTURES}/models.py:Gaussian"
    result = cli("fix", "--in", source, "--out", "out.pt", "--model", model, "--format", "json")
    first, _ = result.json["files"][0]["findings"]
    assert (result.status, first["side"], first["severity"]) == (1, "model", "error")

    lines = (FIXTURES / "models.py").read_text().splitlines()
    number = next(n for n, line in enumerate(lines, 1) if 'register_buffer("loc"' in line)
    assert first["facts"]["location"].endswith(f"models.py:{number}")
    assert first["locations"] == [{"path": str(FIXTURES / "models.py"), "line": number}]
    assert "expand(1, features).clone())" in first["facts"]["cloning_line"]
    repaired = torch.load("out.pt")
    assert repaired["loc"].is_contiguous()
    assert load_fails(Gaussian(), repaired)


def test_a_chatty_model_with_neighbours_arguments_and_a_trillion_parameters():
    write("my código/sizes.py", "WIDTH = 1_000_000")
    write(
        "my código/net.py",
        "import os, torch, sizes\nprint('hello')\nos.write(1, b'from C')\n"
        "def make(bias): return torch.nn.Linear(sizes.WIDTH, sizes.WIDTH, bias)\n"
        "if __name__ == '__main__': raise SystemExit('training started')\n",
    )
    save(nn.Linear(2, 2, bias=False).state_dict())
    model = ["--model", "my código/net.py:make", "--model-args", '{"bias": false}']
    result = process.run("inspect", "in.pt", *model, "--format", "json")
    (tensor,) = json.loads(result.stdout)["files"][0]["tensors"]
    assert (result.returncode, tensor["model"]["shape"]) == (1, [10**6, 10**6])
    assert "hello" in result.stderr


def test_a_model_that_needs_values_is_built_on_the_cpu_and_gives_fresh_ones():
    write(
        "pkg/nets.py",
        "import torch\nnet = torch.nn.Linear(int(torch.tensor(3).item()), 2)\n"
        "torch.nn.init.constant_(net.weight, 7)\n",
    )
    old = nn.Linear(5, 2)
    report = doctor.fix(save(old.state_dict()), "out.pt", model="pkg.nets:net", unsafe=True)
    assert report.ok
    assert "built on the CPU" in notes(report)
    assert torch.equal(torch.load("out.pt")["weight"], torch.full((2, 3), 7.0))
    assert torch.equal(torch.load("out.pt")["bias"], old.bias)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import sys\nsys.exit(3)", "called exit(3) at net.py:2"),
        ("import os\nos.kill(os.getpid(), 9)", "process crashed"),
        ("from gone import Net", "needs the package gone"),
        ("class Nett: pass", "has no `Net`. Did you mean `Nett`?"),
    ],
)
def test_a_model_that_will_not_build_gets_a_clear_message(cli, code, message):
    write("net.py", code)
    result = cli("inspect", save({"w": torch.ones(1)}), "--model", "net.py:Net")
    assert (result.status, result.out) == (2, "")
    assert message in result.said
    assert "Traceback" not in result.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--model", "gone.py:Net"], "there is no file gone.py"),
        (["--model", "net.py"], "no such file"),
        (["--model", "in.pt"], "is not a manifest"),
        (["--model", "a:b", "--model-args", "{width: 3}"], "--model-args is not JSON"),
        (["--model-args", '{"a": 1}'], "--model-args needs --model"),
    ],
)
def test_a_wrong_spec_is_refused_at_once(cli, words, message):
    result = cli("inspect", save({"w": torch.ones(1)}), *words)
    assert result.status == 2
    assert message in result.said


def test_lazy_modules_and_load_hooks_raise_no_alarm(spec):
    def accept_old_name(_module, state, prefix, *_):
        state[f"{prefix}weight"] = state.pop(f"{prefix}kernel")

    model = nn.Sequential(nn.LazyLinear(3), nn.Linear(3, 2))
    model[1].register_load_state_dict_pre_hook(accept_old_name)
    state = nn.Sequential(nn.Linear(9, 3), nn.Linear(3, 2)).state_dict()
    state["1.kernel"] = state.pop("1.weight")
    report = doctor.inspect(save(state), model=spec(model))
    assert not report.findings
    assert "Lazy modules" in notes(report)
    assert not load_fails(model, state)


def test_a_permuted_parameter_is_a_warning_on_the_models_side(spec):
    model = nn.Linear(2, 3)
    save(model.state_dict())
    model.weight = nn.Parameter(torch.randn(2, 3).t())
    found = finding(doctor.inspect("in.pt", model=spec(model)), "non-contiguous")
    assert (found.side, found.severity, found.repair) == ("model", "warning", None)


def test_a_hook_that_reads_values_is_not_held_against_the_file(spec):
    def check_version(_module, state, prefix, *arguments):
        if state[f"{prefix}version"] != 2:
            arguments[-1].append("unknown version")

    model = nn.Linear(2, 2)
    model.register_buffer("version", torch.tensor(2))
    model.register_load_state_dict_pre_hook(check_version)
    report = doctor.inspect(save(model.state_dict()), model=spec(model))
    assert not report.findings
    assert "look at values" in notes(report)


def test_a_quantized_lstm_fits_itself(spec):
    model = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.LSTM(2, 2)))
    report = doctor.inspect(save(model.state_dict()), model=spec(model), ignore="needs-unsafe-load")
    assert report.ok


def test_windows_that_overlap_in_the_model_load_silently_wrong(spec):
    model, state = nn.Module(), {"x": torch.randn(3, 2)}
    model.register_buffer("x", torch.zeros(4).unfold(0, 2, 1))
    found = finding(doctor.inspect(save(state), model=spec(model)), "expanded")
    assert (found.side, found.facts.stride) == ("model", (1, 1))
    assert not load_fails(model, state)
    assert not torch.equal(model.x, state["x"])


def test_an_assignment_to_data_is_blamed_and_pretrained_weights_load_quietly(cli):
    write(
        "net.py",
        "import torch\ndef make():\n    net = torch.nn.Linear(2, 2)\n"
        "    net.load_state_dict(torch.load('in.pt', map_location='cpu'))\n"
        "    net.bias.data = torch.zeros(1).expand(2)\n    return net\n",
    )
    result = cli("inspect", save(nn.Linear(2, 2).state_dict()), "--model", "net.py:make")
    assert "expanded tensor at net.py:5" in result.said
    assert "no-op" not in result.err


def test_a_crash_under_other_arguments_leaves_the_verdict_as_it_was():
    write(
        "net.py",
        "import os, torch\n"
        "def make(n=2): return torch.nn.Linear(n, 2) if n == 2 else os._exit(9)\n",
    )
    report = doctor.inspect(save(nn.Linear(3, 2).state_dict()), model="net.py:make")
    assert finding(report, "shape-mismatch").keys == ("weight",)
    assert "crashed or hung" in notes(report)
