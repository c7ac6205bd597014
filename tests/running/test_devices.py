"""Whole jobs with `--device`. The same bodies run through torch on the CPU, and on a GPU."""

import threading

import pytest
import torch

import checkpoint_doctor as doctor
from checkpoint_doctor.values import torch_engine
from checkpoint_doctor.values.operations.matmul import Matmul
from checkpoint_doctor.values.torch_engine import TorchEngine
from tests.bundles.test_adapters import adapt, base
from tests.matching.test_quantized import codes, plain
from tests.running.conftest import InProcessWorker
from tests.running.test_forward import HUGE, saved
from tests.running.test_ports import assert_same_outputs, port, trained
from tests.support.files import save
from tests.support.judge import problems
from tests.support.pretrained import logits, reloaded
from tests.values.test_engines import needs_cuda

# `cpu:0` takes the same way through torch as `cuda`, where plain `cpu` would use NumPy.
pytestmark = pytest.mark.parametrize("device", ["cpu:0", pytest.param("cuda", marks=needs_cuda)])


@pytest.fixture
def downloads(monkeypatch):
    """Give any device a GPU's blocks, and list the kind of device and the size of each result."""
    seen, start, download = [], TorchEngine.__init__, TorchEngine._download

    def started(self, *arguments):
        start(self, *arguments)
        self.scale = torch_engine._CUDA_SCALE

    def downloaded(self, target, values):
        seen.append((values.device.type, target.nbytes))
        download(self, target, values)

    monkeypatch.setattr(TorchEngine, "__init__", started)
    monkeypatch.setattr(TorchEngine, "_download", downloaded)
    return seen


@pytest.fixture
def asked_devices(in_process, monkeypatch):
    """List the devices on which the model's process is asked to run."""
    seen, send = [], InProcessWorker.send

    def sent(self, kind, /, **fields):
        seen.extend([fields["device"]] if "device" in fields else [])
        send(self, kind, **fields)

    monkeypatch.setattr(InProcessWorker, "send", sent)
    return seen


def assert_large_blocks(downloads, device, tensor):
    assert {kind for kind, _ in downloads} == {torch.device(device).type}
    assert sum(size for _, size in downloads) == tensor.nbytes
    assert min(size for _, size in downloads) >= 4 << 20


@pytest.mark.parametrize("transposed", [False, True])
def test_casts_and_transposes_go_in_large_blocks(device, transposed, downloads):
    weight = torch.randn(2048, 2048)
    weight = weight.t() if transposed else weight
    doctor.fix(save({"w": weight}), "out.pt", dtype="bfloat16", device=device)
    found = torch.load("out.pt")["w"]
    assert found.is_contiguous()
    assert torch.equal(found, weight.bfloat16())
    assert_large_blocks(downloads, device, found)


def test_dequantizing_goes_in_large_blocks(device, spec, downloads):
    weight, scale = codes(2048, 2048), torch.rand(2048)
    save({"fc.weight": weight, "fc.weight_scale": scale})
    assert doctor.fix(
        "in.pt", "out.pt", model=spec(plain(2048, 2048)), unsafe=True, device=device
    ).ok
    found = torch.load("out.pt")["fc.weight"]
    torch.testing.assert_close(found, weight * scale[:, None])
    assert_large_blocks(downloads, device, found)


def test_two_tensors_are_on_the_device_at_once(device, monkeypatch):
    both, download = threading.Barrier(2, timeout=60), TorchEngine._download

    def downloaded(self, target, values):
        both.wait()
        download(self, target, values)

    monkeypatch.setattr(TorchEngine, "_download", downloaded)
    state = {name: torch.randn(300, 200).t() for name in "ab"}
    doctor.fix(save(state), "out.pt", device=device, jobs=2)
    torch.testing.assert_close(torch.load("out.pt"), state, atol=0, rtol=0)
    assert all(tensor.is_contiguous() for tensor in torch.load("out.pt").values())


@pytest.mark.filterwarnings("ignore")
def test_a_merge_computes_what_peft_does(device, downloads):
    model = adapt(base(), use_dora=True)
    assert problems(doctor.fix("adapter", "merged", base="base", device=device)) == []
    torch.testing.assert_close(logits(reloaded("merged")), logits(model), atol=2e-5, rtol=0)
    assert {kind for kind, _ in downloads} == {torch.device(device).type}


def test_a_port_gives_the_same_outputs(device, asked_devices):
    old, new = {"attention": "fused"}, {"attention": "apart", "flipped": True}
    model = trained("Transformer", **old)
    assert port("Transformer", old, new, device=device).ok
    assert_same_outputs("Transformer", model, new)
    assert device in asked_devices


@pytest.mark.parametrize(("huge", "expected"), [((), []), (HUGE, ["non-finite-output"])])
def test_an_input_is_run(device, huge, expected, asked_devices):
    saved(huge=huge)
    options = {"model": "net.py:Net", "input": "float32[2,4]", "ignore": "huge-weights"}
    assert problems(doctor.fix("a.pt", "out.pt", device=device, **options)) == expected
    assert set(asked_devices) == {device}


@pytest.mark.filterwarnings("ignore")
def test_a_merge_never_multiplies_in_tf32(device, monkeypatch):
    seen, compute = set(), Matmul.compute

    def computed(self, box, engine):
        if isinstance(engine, TorchEngine):
            seen.add(torch.backends.cuda.matmul.allow_tf32)
        return compute(self, box, engine)

    monkeypatch.setattr(Matmul, "compute", computed)
    adapt(base())
    torch.set_float32_matmul_precision("high")
    try:
        doctor.fix("adapter", "merged", base="base", device=device)
        assert (seen, torch.get_float32_matmul_precision()) == ({False}, "high")
    finally:
        torch.set_float32_matmul_precision("highest")
