"""A model's code is built as its repository has it."""

import json
import os

import diffusers
import pytest
import torch
from torch import nn

import checkpoint_doctor as doctor
from checkpoint_doctor.model.torch_side.live import LiveModel
from tests.support.files import save, write
from tests.support.judge import finding, notes

pytestmark = pytest.mark.usefixtures("in_process")

BASE = "import torch\nfrom torch import nn\nclass Base(nn.Linear): pass\n"
NET = "class Net(Base):\n    def __init__(self):\n        super().__init__(5, 2)\n"
SIZED = BASE + NET.replace("5", "{}")
TRAINS = "for x in [torch.ones(5)] * 10**7:\n    model(x).sum().backward()\n"


def inspect(files, spec="net.py:Net", model=None):
    for name, text in ({"net.py": files} if isinstance(files, str) else files).items():
        write(name, text)
    return doctor.inspect(save((model or nn.Linear(5, 2)).state_dict()), model=spec)


@pytest.mark.parametrize(
    ("spec", "files"),
    [
        ("a/b/net.py:Net", {"a/base.py": BASE, "a/b/net.py": "from ..base import Base\n" + NET}),
        (
            "a/net.py:Net",
            {
                "a/__init__.py": "from .net import Net\nopen('absent')\n",
                "a/base.py": BASE,
                "a/net.py": "from .base import Base\n" + NET,
            },
        ),
        ("r/run/net.py:Net", {"r/src/a/b.py": BASE, "r/run/net.py": "from a.b import *\n" + NET}),
        ("a/a.py:Net", {"a/base.py": BASE, "a/a.py": "from a.base import Base\n" + NET}),
        (
            "a/a.py:Net",
            {
                "a/base.py": BASE,
                "a/a.py": "from a import (b, base)\nBase = base.Base\n" + NET,
                "a/b.py": "",
            },
        ),
        ("a.net:Net", {"src/a/net.py": BASE + NET + "while True: pass\n"}),
        (
            "net.py:make",
            {
                "train.py": f"{BASE}{NET}model = Net()\n{TRAINS}",
                "net.py": "from train import Net\ndef make(): return Net()",
            },
        ),
    ],
)
def test_packages_and_roots(spec, files):
    assert not inspect(files, spec).findings


@pytest.mark.parametrize(
    "code",
    [
        "import argparse\np = argparse.ArgumentParser()\np.add_argument('data')\n"
        "g = p.add_argument_group()\ng.add_argument('--n', default=5)\nargs = p.parse_args()\n"
        "rows = open(args.data).read()\n" + SIZED.format("args.n"),
        "sizes = {}\ndef setup(): sizes['n'] = 5\nsetup()\n" + SIZED.format("sizes.get('n', 1)"),
        "n = 1\ndef setup():\n    global n\n    n = 5\nsetup()\n" + SIZED.format("n"),
        "sizes = [1]\nfor n in (4, 5): sizes.append(n)\n" + SIZED.format("sizes[-1]"),
        "import settings\nsettings.enlarge()\n" + SIZED.format("settings.n"),
        "import settings\nsettings.n = 5\n" + SIZED.format("settings.n"),
    ],
)
def test_a_script_runs_only_what_the_model_needs(code):
    work = f"open('ran', 'w')\nmodel = Net()\n{TRAINS}raise SystemExit\n"
    settings = "n = 1\ndef enlarge():\n    global n\n    n = 5"
    report = inspect({"net.py": code + work, "settings.py": settings})
    assert not report.findings
    assert not os.path.exists("ran")
    assert "only what the model needs was run" in notes(report)


@pytest.mark.parametrize(
    "change",
    [
        "model.bias = None",
        "layer = model\nlayer.register_parameter('bias', None)",
        "for part in model.modules():\n    part.bias = None",
        "def strip(layer): layer.bias = None\nstrip(model)",
        "setattr(model, 'bias', None)",
    ],
)
def test_an_instance_is_changed_by_later_lines_but_not_trained(change):
    code = f"{BASE}model = Base(5, 2)\n{TRAINS}{change}\nprint(model)\n"
    assert not inspect(code, "net.py:model", nn.Linear(5, 2, bias=False)).findings


def test_a_failure_that_the_model_depends_on_is_reported_as_itself():
    for start in ("", "n = 5\n"):
        with pytest.raises(doctor.DoctorError, match=r"FileNotFoundError at net\.py"):
            inspect(f"{start}n = int(open('absent').read())\n" + SIZED.format("n"))


def test_a_notebook_with_its_true_line_numbers():
    cells = [
        "%load_ext x\n!ls\n" + BASE,
        "%%bash\nexit 1",
        "oops(",
        NET + "        self.a = [Base(1, 1)]",
    ]
    listed = [{"cell_type": "code", "source": cell.splitlines(True)} for cell in cells]
    text = json.dumps({"cells": listed}, indent=1)
    (at,) = finding(inspect({"n.ipynb": text}, "n.ipynb"), "unregistered-layers").locations
    assert "self.a = " in text.splitlines()[at.line - 1]


def test_without_an_attribute_the_class_that_fits_is_chosen(cli):
    others = "class Other(nn.LSTM): pass\ndef main(): open('ran', 'w')\n"
    sized = "class Net(nn.Linear):\n    def __init__(self, n): super().__init__(n, 2)\n"
    report = inspect(f"from torch import nn\n{sized}{others}", "net.py")
    assert (report.ok, report.files[0].model) == (True, "net.py:Net")
    assert not os.path.exists("ran")
    assert "defines Other and Net" in cli("manifest", "--model", "net.py", "--out", "-").said


def test_needless_imports_are_stood_in_for():
    code = (
        "import absent.plots as plots\nfrom os import gone\nfrom gym.envs import make\n"
        "try:\n    from fused import Base as Fused\nexcept ImportError:\n    Fused = None\n"
        "plots.style['size'] = 3\nclass Data(plots.Dataset): pass\n"
        f"{SIZED.format('5 if Fused is None else 1')}        self.env = make('x')\n"
        "    @plots.timed\n    def forward(self): pass\n"
    )
    report = inspect(code)
    assert not report.findings
    assert "absent, os.gone, gym." in notes(report)


@pytest.mark.parametrize(
    "code",
    [
        BASE + NET + "        self.parts = {'a': [absent.Layer()]}",
        BASE + NET + "        absent.prune(self)",
        BASE + NET + "        if absent.fast: self.bias = None",
        BASE + NET + "        nn.Sequential(absent.Layer())",
        BASE + NET + "        nn.Linear(absent.width, 2)",
        "n = 2 * absent.width\n" + SIZED.format("n"),
        "class Base(absent.Module): pass\n" + NET,
        BASE + "@absent.configurable\n" + NET,
        "from absent import *\n" + NET,
        BASE + "def Net(n): return absent.Layer(n)",
    ],
)
def test_a_stand_in_that_may_shape_a_layer_gives_no_verdict(code):
    with pytest.raises(doctor.DoctorError, match="needs the package absent"):
        inspect(f"import absent\n{code}\n")


def test_a_constructor_that_asks_for_a_gpu():
    lines = (
        "torch.cuda.set_device(0)",
        "self.grid = torch.arange(3, device='cuda:1') + torch.cuda.FloatTensor(3).to('meta')",
        "self.mask = torch.ones(1).cuda()",
        "self.cuda().to(torch.device('cuda')).to(device=0).to('cpu')",
    )
    report = inspect(net_with(*lines))
    assert not report.findings
    assert "CPU" not in notes(report)


def net_with(*lines):
    return BASE + NET + "".join(f"        {line}\n" for line in lines)


@pytest.mark.parametrize(
    ("code", "is_kept"),
    [
        ("nn.Parameter(torch.ones(2)).cuda()", False),
        ("nn.Parameter(torch.ones(2)).to('cuda:0')", False),
        ("nn.Parameter(torch.ones(2), False).to(device=torch.device('cuda'))", False),
        ("nn.Parameter(torch.ones(2)).to('cpu')", True),
        ("nn.Parameter(torch.ones(2).cuda())", True),
        ("nn.Parameter(torch.ones(2, device='cuda') * 2).cuda()", True),
        ("nn.Parameter(torch.cat([torch.ones(1).cuda()] * 2)).to('cuda')", True),
        ("nn.Linear(1, 2).cuda().bias.to('cuda')", True),
    ],
)
def test_a_parameter_stays_one_only_if_it_is_on_that_device_already(code, is_kept):
    trained = nn.Linear(5, 2)
    if is_kept:
        trained.gain = nn.Parameter(torch.ones(2))
    report = inspect(net_with(f"self.gain = {code}"), model=trained)
    assert {finding.rule for finding in report.findings} <= {"unregistered-layers"}


@pytest.mark.parametrize("change", [".cuda()", ".to('cuda')", ".double()", ".view(1, 2) * 0.02"])
def test_a_parameter_that_became_a_plain_tensor(change):
    report = inspect(net_with(f"self.gain = nn.Parameter(torch.ones(2)){change}"))
    (found,) = report.findings
    assert (found.rule, found.keys) == ("unregistered-layers", ("gain",))
    assert str(found.locations[0]) == "net.py:7"


def test_tensors_that_come_from_registered_parameters_raise_no_alarm():
    class Net(nn.Linear):
        def __init__(self, other):
            super().__init__(5, 2)
            self.transposed = self.weight.t()
            self.borrowed = other.weight * 2
            self.normed = nn.Linear(2, 2)
            self.normed.weight_orig = self.normed._parameters.pop("weight")
            self.normed.weight = self.normed.weight_orig * torch.ones(2)

        def reset(self):
            self.state = nn.Parameter(torch.zeros(2)).double()

    other = nn.Linear(1, 1)
    model = Net(other)
    model.reset()
    assert not LiveModel(model).index.unregistered


def test_layers_in_plain_containers():
    lines = (
        "self.order = [self, nn.ReLU()]",
        "self.teacher = [Base(1, 1).requires_grad_(False)]",
        "self.heads = {'a': [Base(1, 1)]}",
        "self.gains = (nn.Parameter(torch.ones(1)),)",
    )
    report = inspect(net_with(*lines))
    found = [(f.rule, f.side, f.keys, str(f.locations[0])) for f in report.findings]
    assert found == [
        ("unregistered-layers", "model", ("heads",), "net.py:9"),
        ("unregistered-layers", "model", ("gains",), "net.py:10"),
    ]
    kinds = [(f.facts.container, f.facts.holds_layers) for f in report.findings]
    assert kinds == [("dict", True), ("tuple", False)]


def test_the_line_of_a_plain_container_is_the_one_that_assigns_it():
    lines = ("# self.heads = nn.ModuleList()", "'self.heads = 1'", "self.heads = [Base(1, 1)]")
    (found,) = inspect(net_with(*lines)).findings
    assert str(found.locations[0]) == "net.py:9"


def test_a_diffusers_folder_and_a_wrong_field_in_it():
    options = {"block_out_channels": (4,), "norm_num_groups": 2, "latent_channels": 3}
    diffusers.AutoencoderKL(**options).save_pretrained("vae")
    assert not doctor.inspect("vae", model="vae").findings
    report = doctor.inspect("vae", model="vae", model_args={"latent_channels": 5})
    assert report.files[0].model_args == {"latent_channels": 3}


TWINS = """
from torch import nn
class Smooth(nn.Module):
    def __init__(self, width=3, slope=0.1):
        super().__init__()
        self.fc, self.slope = nn.Linear(4, width), slope
"""


@pytest.mark.parametrize("width", [3, 7], ids=["as given", "with other arguments"])
def test_of_two_classes_that_fit_neither_is_taken(width):
    write("net.py", TWINS + TWINS.replace("Smooth", "Sharp"))
    path = save(torch.nn.Linear(4, width).state_dict(prefix="fc."))
    with pytest.raises(doctor.DoctorError, match="Sharp and Smooth"):
        doctor.inspect(path, model="net.py")


def test_a_factory_is_a_rival_only_if_it_builds_another_model():
    path = save(torch.nn.Linear(4, 3).state_dict(prefix="fc."))
    assert doctor.inspect(path, model=write("a.py", TWINS + "def make(): return Smooth()")).ok
    with pytest.raises(doctor.DoctorError, match="Smooth and make"):
        doctor.inspect(path, model=write("b.py", TWINS + "def make(): return Smooth(slope=1)"))
