"""Arguments that the model's project defines. The judge is the model that was saved."""

import json
import runpy
import sys
from pathlib import Path

import pytest
import torch

import checkpoint_doctor as doctor
from tests.support.judge import finding

pytestmark = pytest.mark.usefixtures("in_process")

NETS = """
from torch import nn

class Plain(nn.Linear):
    def __init__(self, width):
        super().__init__(width, width)

class Wide(nn.Sequential):
    def __init__(self, width):
        super().__init__(nn.Linear(width, 3 * width), nn.Linear(3 * width, width))

class Stack(nn.Module):
    def __init__(self, block, depths, norm=None):
        super().__init__()
        self.layers = nn.ModuleList(block(6) for _ in range(sum(depths)))
        self.norm = norm and norm(6)

class Pair(nn.Module):
    def __init__(self, encoder, decoder):
        super().__init__()
        self.encoder, self.decoder = encoder, decoder

class Configured(nn.Module):
    def __init__(self, cfg):
        super().__init__()
        self.mix = nn.MultiheadAttention(cfg["width"], cfg["heads"])
        self.out = {"plain": Plain, "wide": Wide}[cfg["block"]](cfg["width"])

class Keywords(nn.Module):
    def __init__(self, width=4, heads=1):
        super().__init__()
        self.mix = nn.MultiheadAttention(width, heads)
"""
TRAINED = {"width": 12, "heads": 3, "block": "wide"}
OTHER = {"width": 8, "heads": 2, "block": "plain"}


@pytest.fixture
def project():
    def make(files, build):
        for name, text in {"models/nets.py": NETS, **files}.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)
        names = runpy.run_path("models/nets.py")
        torch.save(eval(build, names).state_dict(), "weights.pt")

    return make


def inspected(name, **options):
    (file,) = doctor.inspect("weights.pt", model=f"models/nets.py:{name}", **options).files
    return file


@pytest.mark.parametrize(
    "files",
    [
        {"data/config.py": f"small = {OTHER}\nlarge = {TRAINED}"},
        {"a.json": json.dumps({"net": OTHER}), "b.yaml": f"lr: 0.1\nmodel: {TRAINED}"},
        {"settings.py": "C = EasyDict()\nC.net = EasyDict()\nC.net.width = 6 * 2\n"
         "C.net.heads = 3\nC.net['block'] = 'wide'"},
        {"run.py": "parser.add_argument('--width', default=12)\nparser.add_argument("
         "'-n', '--heads', default=3)\nparser.add_argument('--block', default='wide')"},
        {"hparams.py": f"def make_hparams():\n    own = HParams(**{TRAINED})\n    return own"},
        {"x.py": "class RunConfig:\n    width = 12\n    def __init__(self):\n"
         "        self.heads = 3\n        self.block = 'wide'"},
        {"test.py": f"from models.nets import Configured as net\nnet({TRAINED})"},
        {"conf/b.toml": "[sizes]\nd = 12\nh = 3",
         "train.py": "def main(args):\n    Configured(dict(width=args.sizes.d, "
         "heads=args['sizes']['h'], block='wide' if args.big else 'plain'))"},
    ],
)  # fmt: skip
def test_an_object_of_settings_is_the_projects_own(project, files):
    project(files, f"Configured({TRAINED})")
    file = inspected("Configured")
    assert file.fits and TRAINED.items() <= file.model_args["cfg"].items()


def test_a_class_is_an_argument_and_what_is_printed_builds_again(project):
    call = "from models import *\nimport torch.nn as nn\nkind = Plain\nif big:\n    kind = Wide\n"
    files = {"train.py": f"{call}Stack(kind, [1, 2], nn.LayerNorm)"}
    project(
        files | {"models/__init__.py": "from .nets import *"}, "Stack(Wide, [1, 2], nn.LayerNorm)"
    )
    found = inspected("Stack").model_args
    assert found["block"] == {"$use": "nets.py:Wide"} and found["depths"] == [1, 2]
    assert doctor.check("weights.pt", model="models/nets.py:Stack", model_args=found).ok


def test_another_module_is_an_argument_and_its_sizes_are_found(project):
    files = {
        "models/heads.py": "from .nets import nn\ndef head(n):\n    return nn.Linear(n, 2)",
        "train.py": "from models.nets import Pair, Wide\nfrom models import heads\n"
        "encoder = Wide(len(vocabulary)).to(device)\nPair(encoder, heads.head(5))",
    }
    project(files, "Pair(Wide(11), nn.Linear(5, 2))")
    file = inspected("Pair")
    assert file.fits and file.model_args["encoder"] == {"$call": "nets.py:Wide", "width": 11}


def test_a_whole_variant_goes_before_a_size_that_fits(project):
    project({"configs/base.yaml": "model: {width: 12, heads: 3}"}, "Keywords(12, 3)")
    rebuilt = finding(inspected("Keywords"), "shape-mismatch").facts.rebuilt
    assert rebuilt.arguments == {"width": 12, "heads": 3}


def test_variants_that_differ_in_no_shape_are_named_and_the_files_name_chooses(project):
    files = {f"{n}.json": json.dumps(TRAINED | {"heads": h}) for n, h in (("a", 2), ("weights", 4))}
    project(files, f"Configured({TRAINED})")
    file = inspected("Configured")
    assert file.model_args["cfg"]["heads"] == 4 and "a.json" in " ".join(file.notes)


def test_what_the_run_recorded_goes_before_the_projects_config(project):
    project({"default.json": json.dumps(TRAINED | {"heads": 2})}, f"Configured({TRAINED})")
    torch.save({"model": torch.load("weights.pt"), "args": {"heads": 3}}, "weights.pt")
    assert inspected("Configured").model_args["cfg"] == TRAINED


def test_a_file_of_arguments_is_searched_for_the_constructors_section(project):
    text = "lr: 0.1\nteacher: {width: 8, heads: 2}\nstudent: {type: K, width: 12, heads: 3}"
    project({"run.yaml": text}, "Keywords(12, 3)")
    report = doctor.check("weights.pt", model="models/nets.py:Keywords", model_args="@run.yaml")
    assert report.ok and report.files[0].fits
    with pytest.raises(doctor.DoctorError):
        inspected("Keywords", model_args={"width": 12, "heds": 3})


def test_yaml_may_repeat_a_section_but_not_within_itself(project):
    files = {"a.yaml": "base: &b {width: 12}\nnet: {<<: *b, heads: 3}", "b.yaml": "x: &x {y: *x}"}
    project(files, "Keywords(12, 3)")
    assert inspected("Keywords", model_args="@a.yaml").fits
    with pytest.raises(doctor.DoctorError, match=r"b\.yaml"):
        inspected("Keywords", model_args="@b.yaml")


def test_no_code_outside_the_models_folder_is_run(project):
    files = {
        "download/blocks.py": "open('ran', 'w')\nclass Block:\n    def forward(self): ...",
        "download/use.py": "from blocks import Block\nStack(Block, [1])",
        "download/config.json": '{"block": {"$use": "../download/blocks.py:Block"}, "depths": [1]}',
        "models/tools.py": "from os import mkdir",
    }
    project(files, "Stack(Plain, [1])")
    given = {"block": {"$call": "tools.py:mkdir", "0": "ran"}, "depths": [1]}
    for arguments in (None, "@download/config.json", given):
        with pytest.raises(doctor.DoctorError):
            inspected("Stack", model_args=arguments)
    assert not Path("ran").exists() and "blocks" not in sys.modules


def test_a_helper_layer_is_not_taken_for_a_model_that_cannot_be_built(project):
    source = "from torch import nn\nclass Layer(nn.PReLU): ...\nclass Net(nn.Module):\n"
    source += "    def __init__(self, table):\n        self.layer = Layer(open('absent').read())"
    project({"net.py": source}, "Stack(Wide, [2])")
    with pytest.raises(doctor.DoctorError, match="Net"):
        doctor.inspect("weights.pt", model="net.py")


def test_guessed_arguments_that_do_not_fit_give_no_verdict(project):
    project({}, "nn.Conv3d(2, 3, 4)")
    assert inspected("Wide").fits is None


def test_a_layer_that_fits_a_part_of_the_file_is_not_the_model(project):
    source = "from torch import nn\ndef layer():\n    return nn.Linear(6, 6)\n"
    source += "class Net(nn.Module):\n    def __init__(self, depth):\n        super().__init__()\n"
    source += "        self.layers = nn.ModuleList(layer() for _ in range(depth))"
    project({"net.py": source}, "Stack(Plain, [5])")
    (file,) = doctor.inspect("weights.pt", model="net.py").files
    assert file.fits and file.model_args == {"depth": 5}
