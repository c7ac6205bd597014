"""The search for a model's arguments. torch's own strict load judges what it finds."""

import argparse
import json
import runpy

import pytest
import torch
import transformers
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import checkpoint_doctor as doctor
from tests.support.files import read, save, write
from tests.support.judge import finding, notes

pytestmark = pytest.mark.usefixtures("in_process")

NETS = """
import dataclasses, enum, typing, torch
from torch import nn

def mlp(sizes, bias=True):
    return nn.Sequential(*(nn.Linear(a, b, bias) for a, b in zip(sizes, sizes[1:])))

def stack(inputs, width, depth, dropout, bias=True):
    nn.Dropout(dropout)
    return mlp([inputs] + [width] * depth, bias)

def conv(channels=3, width=8, groups=1, kernel=3, image=16, norm=False, classes=10):
    layers = {"conv": nn.Conv2d(channels, width, 1)}
    layers["mix"] = nn.Conv2d(width, width, kernel, groups=groups)
    layers["head"] = nn.Linear(width * (image // 4) ** 2, classes)
    return nn.ModuleDict(layers | ({"norm": nn.BatchNorm2d(width)} if norm else {}))

def encoder(words=50, dim=16, heads=4, ratio=4.0, layers=2, tie=False):
    block = lambda: nn.TransformerEncoderLayer(dim, heads, int(dim * ratio))
    parts = {"embed": nn.Embedding(words, dim), "out": nn.Linear(dim, words, False)}
    return nn.ModuleDict(parts | {"blocks": nn.ModuleList(block() for _ in range(layers))})

def stages(depths=(2, 2, 2), widths=(4, 8, 16)):
    return nn.Sequential(*(mlp([width] * (depth + 1)) for depth, width in zip(depths, widths)))

def recurrent(features, hidden, layers, bidirectional):
    return nn.LSTM(features, hidden, layers, bidirectional=bidirectional)

class Norm(enum.Enum):
    BATCH = 1
    LAYER = 2

@dataclasses.dataclass
class Config:
    width: int
    norm: Norm = Norm.LAYER
    cell: typing.Literal["gru", "lstm"] = "gru"

def configured(config: "Config"):
    norm = {Norm.BATCH: nn.BatchNorm1d, Norm.LAYER: nn.LayerNorm}[config.norm]
    return nn.Sequential(norm(config.width), getattr(nn, config.cell.upper())(config.width, 3))

def opaque(args):
    if args.kind not in ("wide", "narrow"):
        raise ValueError(args.kind)
    sizes = [args.data["inputs"], *args.hidden] + [40] * (args.kind == "narrow")
    return mlp(sizes, args.get("bias", True))

def texts(head="linear"):
    return nn.Linear(3, 3) if head == "linear" else mlp([3, 5, 3]) if head == "mlp" else None

def table(kind="a"):
    kinds = {"a": nn.Linear, "b": nn.GRUCell}
    if kind not in kinds:
        raise ValueError(f"Unknown kind; choose from {list(kinds)}")
    return kinds[kind](3, 3)

def passes_on(**options):
    return Head(**{"width": 6} | options)

class Head(nn.Linear):
    def __init__(self, width=2, classes=10):
        super().__init__(width, classes)

def checked(sizes, activation, device="cuda"):
    if len(sizes) < 3:
        raise ValueError("too few")
    if not isinstance(activation, str):
        raise ValueError("unknown")
    assert device == "cpu"
    return mlp(sizes)

def measured(image=8):
    body = nn.Conv2d(1, 2, 3)
    rates = [rate.item() for rate in torch.linspace(0, 1, 3)]
    return nn.Sequential(body, nn.Linear(body(torch.zeros(1, 1, image, image)).numel(), 2))
"""


@pytest.fixture
def nets():
    write("nets.py", NETS)
    return {name: item for name, item in runpy.run_path("nets.py").items() if name[0] != "_"}


def found_for(nets, name, *arguments, **keywords):
    save(nets[name](*arguments, **keywords).state_dict())
    return doctor.inspect("in.pt", model=f"nets.py:{name}")


def sizes(most=40):
    return st.integers(1, most)


def some(**fields):
    return st.fixed_dictionaries({}, optional=fields)


def fields(**fields):
    return st.fixed_dictionaries(fields)


_WIDTHS = st.sampled_from([4, 8, 12, 20, 32])
_FAMILIES = {
    "mlp": fields(sizes=st.lists(sizes(), min_size=2, max_size=5), bias=st.booleans()),
    "stack": fields(inputs=sizes(), width=sizes(), depth=sizes(9), dropout=st.just(0.5)),
    "conv": some(
        channels=sizes(5),
        width=_WIDTHS,
        groups=st.sampled_from([2, 4]),
        kernel=sizes(7),
        image=st.integers(4, 70),
        norm=st.booleans(),
        classes=sizes(),
    ),
    "encoder": some(words=sizes(99), dim=_WIDTHS, ratio=st.sampled_from([1, 2.5]), layers=sizes(4))
    | fields(dim=st.sampled_from([6, 9, 15]), heads=st.just(3)),
    "stages": some(depths=st.tuples(*[sizes(4)] * 3), widths=st.tuples(*[sizes()] * 3)),
    "recurrent": fields(
        features=sizes(), hidden=sizes(), layers=sizes(3), bidirectional=st.booleans()
    ),
}


@pytest.mark.parametrize("name", _FAMILIES)
@settings(max_examples=settings().max_examples // 10, phases=[Phase.generate])
@given(data=st.data())
def test_what_is_found_for_random_arguments_loads(nets, name, data):
    report = found_for(nets, name, **data.draw(_FAMILIES[name]))
    nets[name](**report.files[0].model_args or {}).load_state_dict(torch.load("in.pt"))


def test_required_arguments_are_adopted_except_by_the_gate(nets, cli):
    report = found_for(nets, "stack", 7, 26, 3, 0.5)
    assert report.ok
    assert report.files[0].model_args == {"inputs": 7, "width": 26, "depth": 3, "dropout": 0.1}
    assert "cannot determine dropout (taken as 0.1)" in notes(report)
    assert doctor.fix("in.pt", "out.pt", model="nets.py:stack").ok
    described = cli("manifest", "in.pt", "--model", "nets.py:stack", "--out", "-")
    assert described.json["tensors"][0]["shape"] == [26, 7]
    assert '"width": 26' in described.err
    gate = cli("check", "in.pt", "--model", "nets.py:stack")
    assert (gate.status, '"width": 26' in gate.err) == (2, True)


def test_a_wrong_default_stays_a_finding_and_is_named(nets):
    report = found_for(nets, "conv", groups=4)
    assert finding(report, "shape-mismatch").facts.rebuilt.changes == (("groups", 1, 4),)
    assert report.files[0].model_args == {"groups": 4}
    assert not doctor.check("in.pt", model="nets.py:conv").ok
    assert not doctor.inspect("in.pt", model="nets.py:conv", model_args={"groups": 4}).findings


def test_a_range_of_sizes_and_the_heads_are_said_to_be_open(nets):
    report = found_for(nets, "conv", image=36)
    assert report.files[0].model_args == {"image": 36}
    assert "image (any of 36 to 39 fits)" in notes(report)
    assert "cannot determine heads" in notes(found_for(nets, "encoder", dim=32))


def test_where_nothing_fits_the_nearest_is_given_with_what_remains(nets):
    save(nets["conv"](classes=3).state_dict() | {"stray": torch.ones(9)})
    report = doctor.inspect("in.pt", model="nets.py:conv")
    rebuilt = finding(report, "shape-mismatch").facts.rebuilt
    assert (rebuilt.changes, rebuilt.remaining) == ((("classes", 10, 3),), ("stray",))
    assert finding(report, "unexpected-key").facts.rebuilt is None


def test_a_smaller_model_is_not_the_nearest_to_a_foreign_file(nets):
    save({"model": {"other.w": torch.ones(7, 7, 7)}, "steps": [torch.tensor(n) for n in range(4)]})
    report = doctor.inspect("in.pt", model="nets.py:encoder")
    assert (report.ok, report.files[0].model_args) == (False, None)


def test_a_download_that_fails_is_turned_off():
    write(
        "net.py",
        "import torch\ndef make(pretrained=True):\n    assert not pretrained\n"
        "    return torch.nn.ReLU()",
    )
    report = doctor.inspect(save({"w": torch.ones(1)}), model="net.py:make")
    assert report.files[0].model_args == {"pretrained": False}


def test_a_setting_may_name_a_file_beside_the_configuration(nets):
    save(nets["mlp"]([2, 3]).state_dict())
    write("ci/args.yaml", "sizes: [2, 3]")
    write("ci/doctor.toml", 'model = "../nets.py:mlp"\nmodel-args = "@args.yaml"')
    assert doctor.check("in.pt", config="ci/doctor.toml").ok


def test_a_constructor_that_checks_its_arguments(nets):
    report = found_for(nets, "checked", [4, 5, 6, 7], "relu", "cpu")
    assert (report.ok, report.files[0].model_args["sizes"]) == (True, [4, 5, 6, 7])


def test_dataclasses_enums_and_literals(nets):
    config = nets["Config"](5, nets["Norm"].BATCH, "lstm")
    report = found_for(nets, "configured", config)
    assert report.ok
    assert report.files[0].model_args == {"config": {"width": 5, "norm": "BATCH", "cell": "lstm"}}


def test_the_fields_of_an_object_are_learnt_from_their_use(nets):
    save(nets["mlp"]([7, 9, 11, 13], False).state_dict())
    report = doctor.inspect("in.pt", model="nets.py:opaque")
    args = {"kind": "wide", "data": {"inputs": 7}, "hidden": [9, 11, 13], "bias": False}
    assert (report.ok, report.files[0].model_args) == (True, {"args": args})


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("texts", {"head": "mlp"}),
        ("table", {"kind": "b"}),
        ("passes_on", {"classes": 4}),
        ("measured", {"image": 21}),
    ],
)
def test_texts_keywords_passed_on_and_a_model_that_needs_values(nets, name, arguments):
    assert found_for(nets, name, **arguments).files[0].model_args == arguments


def test_stored_arguments_settle_what_shapes_cannot(nets):
    state = nets["encoder"](dim=32, heads=8).state_dict()
    save({"model": state, "args": argparse.Namespace(dim=32, heads=8, lr=0.1)})
    report = doctor.inspect("in.pt", model="nets.py:encoder")
    assert report.files[0].model_args == {"dim": 32, "heads": 8}
    assert "heads" not in notes(report)
    write("run/hparams.yaml", "heads: 2\nshape: !!python/tuple [1, 2]")
    report = doctor.inspect(save(state, "run/w.pt"), model="nets.py:encoder")
    assert report.files[0].model_args == {"dim": 32, "heads": 2}


@pytest.mark.parametrize("text", ["open('ran', 'w')", "os.system", "tabnanny"])
def test_stored_text_is_never_run_or_imported(text):
    write(
        "net.py",
        "import importlib, torch\ndef make(act='0', more=None):\n"
        "    if act.isidentifier(): importlib.import_module(act), open('ran', 'w')\n"
        "    elif act != '?' and eval(act, {'os': __import__('os')}) != 0: open('ran', 'w')\n"
        "    return torch.nn.Linear(2, 2)\n",
    )
    save({"model": torch.nn.Linear(2, 3).state_dict(), "args": {"act": text}})
    assert not doctor.inspect("in.pt", model="net.py:make").ok
    with pytest.raises(FileNotFoundError):
        open("ran").close()


def test_a_lightning_module_is_built_with_its_hyper_parameters():
    write(
        "net.py",
        "import torch\nclass LightningModule(torch.nn.Linear): pass\n"
        "class Net(LightningModule):\n    def __init__(self, width=2):\n"
        "        super().__init__(width, 3)\n",
    )
    hyper = {"width": 5, "lr": 0.1, "_instantiator": "os.system"}
    save({"state_dict": torch.nn.Linear(5, 3).state_dict(), "hyper_parameters": hyper})
    report = doctor.inspect("in.pt", model="net.py:Net")
    assert (report.ok, report.files[0].model_args) == (True, {"width": 5})
    assert not doctor.check("in.pt", model="net.py:Net").ok


def test_a_wrong_field_of_a_config_is_named_and_written(cli):
    shape = {"n_head": 2, "n_embd": 8, "vocab_size": 20, "n_positions": 6}
    transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=3, **shape)).save_pretrained("gpt")
    with open("gpt/config.json") as file:
        write("gpt/config.json", json.dumps(json.load(file) | {"n_layer": 2, "vocab_size": 30}))
    report = doctor.inspect("gpt", model="gpt")
    assert report.files[0].model_args == {"n_layer": 3, "vocab_size": 20}
    assert ("vocab_size", 30, 20) in finding(report, "shape-mismatch").facts.rebuilt.changes

    wrong = read("gpt/config.json")
    assert cli(*report.files[0].next[1:]).status == 0
    assert read("gpt/config.json") == wrong
    found = report.files[0].model_args | {"token": "secret"}
    assert doctor.fix("gpt", in_place=True, model="gpt", model_args=found).ok
    assert b"secret" not in read("gpt/config.json")
    for folder in ("fixed", "gpt"):
        info = transformers.GPT2LMHeadModel.from_pretrained(folder, output_loading_info=True)[1]
        assert not any(info.values())


def test_a_model_that_no_guess_builds_gets_its_signature_and_a_factory(cli):
    write("net.py", "class Net:\n    def __init__(self, env, n=3):\n        env.reset().shape\n")
    result = cli("inspect", save({"w": torch.ones(2)}), "--model", "net.py:Net")
    assert result.status == 2
    assert "It takes Net(env, n=3)" in result.said
    assert "at the arguments failed too" in result.said
    assert "    from net import Net\n    def build():\n        return Net(env=...)" in result.err


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.json", b'\xef\xbb\xbf{"config": {"width": 5, "norm": "BATCH"}}\r\n'),
        ("a.yml", b"config:\r\n  width: 5\r\n  norm: BATCH\r\n"),
        ("a b.TOML", '[config]\nwidth = 5\nnorm = "BATCH"'.encode("utf-16")),
    ],
)
def test_arguments_from_a_file(nets, tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    save(nets["configured"](nets["Config"](5, nets["Norm"].BATCH)).state_dict())
    report = doctor.inspect("in.pt", model="nets.py:configured", model_args=f"@{name}")
    assert (report.findings, report.files[0].model_args) == ((), None)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{"a": 1,\n "b" 2}', "a.json: line 2"),
        ("a.yaml", "a: 1\na: 2", "line 2: `a` is given twice"),
        ("a.toml", "a = ", "a.toml: Invalid value"),
        ("a.json", "", "the file is empty"),
        ("a.json", "a: 1", "a.json: line 1"),
        ("a.cfg", '{"a": 1}', "a.cfg: its name must end in .json"),
        ("a.yaml", b"a: 1\nb: caf\xe9", "a.yaml: line 2 is not UTF-8"),
        ("a.yaml", "- 1", "does not map names to values"),
    ],
)
def test_a_faulty_file_of_arguments(cli, name, text, message):
    write(name, text)
    result = cli("inspect", save({}), "--model", "a:b", "--model-args", f"@{name}")
    assert (result.status, message in result.said) == (2, True)


@pytest.mark.parametrize("width", ["width", "width=3"])
def test_arguments_that_a_subclass_passes_on_are_found(width):
    source = f"""
from torch import nn

class Base(nn.Module):
    def __init__(this, depth, {width}):
        super().__init__()
        this.layers = nn.ModuleList(nn.Linear(4, width) for _ in range(depth))

class Small(Base):
    def __init__(this, **options):
        super().__init__(depth=2, **options)
"""
    write("family.py", source)
    save(runpy.run_path("family.py")["Small"](width=9).state_dict())
    assert doctor.inspect("in.pt", model="family.py:Small").files[0].model_args == {"width": 9}


@pytest.mark.parametrize("name", ["modules", "parameters", "children", "buffers", "apply", "to"])
def test_an_attribute_may_have_the_name_of_a_method(name):
    write(
        "net.py",
        f"""
from torch import nn
class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.{name} = [nn.Linear(width, 2)]
        self.body = nn.Sequential(*self.{name})
class Net(Block):
    def __init__(self, width=4):
        super().__init__(width)
        self.inner = Block(width)
        self.listed = [self.inner]
""",
    )
    kind = runpy.run_path("net.py")["Net"]
    assert doctor.inspect(save(kind().state_dict()), model="net.py:Net").ok
    report = doctor.inspect(save(kind(7).state_dict()), model="net.py:Net")
    assert report.files[0].model_args == {"width": 7}
