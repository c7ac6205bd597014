"""`check --reference` and `--metric`: the gate on what a model computes."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers

import checkpoint_doctor as doctor
from checkpoint_doctor.core.records import record_from
from checkpoint_doctor.matching.records import relative_error
from checkpoint_doctor.probe.running.sketches import FINE, sketch_of
from tests.support.judge import problems
from tests.support.pretrained import edit, llama, save_tokenizer

pytestmark = pytest.mark.usefixtures("in_process")

SOURCE = """
import torch
from torch import nn

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.MultiheadAttention(8, 2, batch_first=True)
        self.norm = nn.LayerNorm(8, eps=1e-6)
        self.act = nn.SiLU()

    def forward(self, x):
        x = x + 1.0 * self.mix(query=x, key=x, value=x)[0]
        return self.act(self.norm(x))

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.block, self.head = nn.Linear(4, 8), Block(), nn.Linear(8, 3)

    def forward(self, x, scale):
        x = self.block(self.stem(x * scale))
        return self.head(x), x.mean(1)

def example():
    return torch.linspace(-3, 3, 40).view(2, 5, 4).cos(), 2

def first_bias(model):
    assert not model.training
    return model.head.bias[0]
"""
GATE = {"model": "net.py:Net", "input": "net.py:example", "reference": "a.reference"}
WORDS = [word for name, value in GATE.items() for word in (f"--{name}", value)]


def rewrite(*changes, source=SOURCE):
    for old, new in changes:
        assert old in source
        source = source.replace(old, new)
    Path("net.py").write_text(source)
    # The workers share this process.
    for name in ("net", "_model_net"):
        sys.modules.pop(name, None)
    shutil.rmtree("__pycache__", ignore_errors=True)


def built():
    return runpy.run_path("net.py")["Net"]().eval()


@pytest.fixture
def recorded():
    rewrite()
    torch.save(built().state_dict(), "a.pt")
    assert doctor.check("a.pt", update_reference=True, **GATE).ok


def facts(path="a.pt", **options):
    report = doctor.check(path, **(options or GATE))
    return [f.facts for f in report.findings if f.rule == "outputs-changed"]


@pytest.mark.parametrize(
    ("old", "new", "layer"),
    [
        ("(8, 2,", "(8, 4,", "block.mix"),
        ("1e-6", "1e-3", "block.norm"),
        ("SiLU", "GELU", "block.act"),
        ("1.0 *", "0.5 *", "block"),
        ("x.mean(1)", "x.sum(1)", ""),
        (", x.mean(1)", "", ""),
        ("self.head(x),", "self.head(x).flatten(1),", ""),
        (".cos()", ".sin()", "input"),
        ("cos(), 2", "cos(), 3", "input"),
    ],
)
def test_a_change_is_named_where_it_enters(recorded, old, new, layer):
    before = Path("a.reference").read_bytes()
    rewrite((old, new))
    assert [own.layer for own in facts()] == [layer]
    assert Path("a.reference").read_bytes() == before


def test_the_figures_are_torchs_and_the_line_is_the_call(recorded):
    state, given = torch.load("a.pt"), runpy.run_path("net.py")["example"]()
    old = built()
    rewrite(("self.head(x),", "self.head(x.flip(-1)),"))
    new = built()
    for model in (old, new):
        model.load_state_dict(state)
    a, b = (model(*given)[0].detach() for model in (old, new))
    (finding,) = doctor.check("a.pt", **GATE).findings
    found = finding.facts
    assert found.relative_error == pytest.approx(float((b - a).norm() / a.norm()), rel=1e-4)
    assert found.cosine == pytest.approx(float((a * b).sum() / a.norm() / b.norm()), rel=1e-4)
    assert found.top_agreement == pytest.approx((a.argmax(-1) == b.argmax(-1)).float().mean())
    assert found.shows_in.name == "head"
    assert "x.flip" in Path("net.py").read_text().splitlines()[finding.locations[0].line - 1]


def test_other_weights_fail_at_their_layer(recorded):
    state = torch.load("a.pt")
    torch.save(state | {"head.weight": state["head.weight"].flip(0)}, "a.pt")
    assert [own.layer for own in facts()] == ["head"]


def test_a_refactoring_that_computes_the_same_passes(recorded):
    rewrite(
        ("self.stem", "self.first"),
        ("self.act(self.norm(x))", "(y := self.norm(x)) * y.sigmoid()"),
        ("self.head(x), x.mean(1)", "{'a': self.head(x), 'b': x.sum(1) / 5, 'more': x}"),
        ("x * scale", "x * scale * 4"),
        (".cos(), 2", ".cos() / 4, 2"),
    )
    state = torch.load("a.pt")
    torch.save({key.replace("stem", "first"): value for key, value in state.items()}, "a.pt")
    assert doctor.check("a.pt", **GATE).findings == ()


def test_what_could_not_be_compared_is_no_pass(recorded):
    only = {"select": "outputs-changed", **GATE}
    assert not doctor.check("a.pt", fast=True, **only).ok
    for change in (("Linear(8, 3)", "Linear(8, 4)"), ("x * scale", "x * undefined")):
        rewrite(change)
        assert problems(doctor.check("a.pt", **only)) == ["outputs-changed"]


@pytest.mark.parametrize("factor", ["float('nan')", "self.noise"])
def test_an_unsound_run_is_not_recorded(recorded, factor):
    before = Path("a.reference").read_bytes()
    made = ("self.act = nn.SiLU()", "self.act, self.noise = nn.SiLU(), torch.randn(8)")
    rewrite(made, ("1.0", factor))
    assert "outputs-changed" in problems(doctor.check("a.pt", update_reference=True, **GATE))
    assert Path("a.reference").read_bytes() == before
    assert facts()


def test_a_bad_reference_is_an_error(recorded, cli):
    path = Path("a.reference")
    text = path.read_text()
    at = text.index('"values": "') + 12
    spoilt = {
        "damaged": [
            text[: len(text) // 2],
            text[:at] + "AB"[text[at] == "A"] + text[at + 1 :],
            text.replace("0.0001", "NaN"),
            '{"reference_version": 1}',
        ],
        "newer": [text.replace('_version": 1', '_version": 2')],
        "not a reference": ["", "{}"],
    }
    for cause, texts in spoilt.items():
        for own in texts:
            path.write_text(own)
            result = cli("check", "a.pt", *WORDS)
            assert (result.status, cause in result.said) == (2, True)
    path.unlink()
    assert cli("check", "a.pt", *WORDS).status == 2
    path.write_bytes(text.replace("\n", "\r\n").encode())
    assert cli("check", "a.pt", *WORDS).status == 0


def test_only_a_reference_is_overwritten_and_by_one_checkpoint(recorded):
    shutil.copy("a.pt", "b.pt")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    for paths, reference in (("a.pt", "b.pt"), ("a.pt", "net.py"), (".", "a.reference")):
        with pytest.raises(doctor.DoctorError):
            doctor.check(paths, update_reference=True, **GATE | {"reference": reference})
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before
    assert [(file.path, file.findings) for file in doctor.check(".", **GATE).files] == [
        ("a.pt", ()),
        ("b.pt", ()),
    ]


@pytest.mark.parametrize(
    "words",
    [
        "--reference a.reference",
        "--reference a.reference --model net.py:Net",
        "--update-reference --model net.py:Net",
        "--metric net.py:first_bias --at-least 0",
        "--model net.py:Net --metric net.py:first_bias",
        "--model net.py:Net --at-least 0",
        "--model net.py:Net --metric net.py --at-least 0",
        "--model net.py:Net --metric net.py:absent --at-least 0",
        "--model net.py:Net --metric builtins:repr --at-least 0",
    ],
)
def test_options_that_would_measure_nothing_are_refused(recorded, cli, words):
    result = cli("check", "a.pt", *words.split())
    assert (result.status, "Traceback" in result.err) == (2, False)


@pytest.mark.parametrize(
    ("value", "bounds", "passes"),
    [
        (0.5, "--at-least 0.5", True),
        (-0.5, "--at-least 0", False),
        (-0.5, "--at-least -1 --at-most 0", True),
        (0.5, "--at-least 0 --at-most 0.25", False),
        (float("nan"), "--at-most 1", False),
    ],
)
def test_a_metric_is_held_to_its_bounds(cli, value, bounds, passes):
    rewrite()
    torch.save(built().state_dict() | {"head.bias": torch.full((3,), value)}, "a.pt")
    words = f"--model net.py:Net --metric net.py:first_bias --select metric-out-of-bounds {bounds}"
    assert cli("check", "a.pt", *words.split(), "--format", "json").status == (not passes)


def test_a_configuration_gates_only_once_it_is_trusted(recorded, monkeypatch):
    Path("ckpt-doctor.toml").write_text('metric = "net.py:first_bias"\nat-least = 9')
    with pytest.raises(doctor.DoctorError, match="`metric`"):
        doctor.check("a.pt", model="net.py:Net")
    with Path("ckpt-doctor.toml").open("a") as file:
        file.writelines(f'\n{name} = "{value}"' for name, value in GATE.items())
    rewrite(("SiLU", "Tanh"))
    Path("inner").mkdir()
    monkeypatch.chdir("inner")
    report = doctor.check("../a.pt", trust_config=True)
    assert set(problems(report)) == {"outputs-changed", "metric-out-of-bounds"}
    assert doctor.check("../a.pt", trust_config=True, update_reference=True, at_least=-9).ok
    assert doctor.inspect("../a.pt", config="../ckpt-doctor.toml").ok


def test_every_report_names_the_layer(recorded, cli):
    rewrite(("SiLU", "Tanh"))
    for name in ("text", "json", "sarif", "github", "junit", "markdown", "html"):
        result = cli("check", "a.pt", *WORDS, "--format", name)
        assert (result.status, "block.act" in result.out) == (1, True)


class TestFolders:
    @pytest.fixture(autouse=True)
    def _recorded(self, in_process):
        llama(initializer_range=0.3).bfloat16().save_pretrained("m")
        save_tokenizer("m", 30)
        assert doctor.check("m", reference="m/reference.json", update_reference=True).ok

    def facts(self):
        return facts("m", reference="m/reference.json")

    def test_a_config_is_caught_at_its_layer_even_below_the_rounding_of_bfloat16(self):
        assert self.facts() == []
        original = Path("m/config.json").read_text()
        rope = {"rope_theta": 500.0, "rope_parameters": {"rope_type": "default", "rope_theta": 500}}
        for change, layer in (
            ({"rms_norm_eps": 1e-3}, "model.layers.0.input_layernorm"),
            ({"hidden_act": "gelu"}, "model.layers.0.mlp.act_fn"),
        ):
            edit("m/config.json", **change)
            assert [own.layer for own in self.facts()] == [layer]
            Path("m/config.json").write_text(original)
        given = {"reference": "ids.reference", "input": "int64[1,9]<40"}
        doctor.check("m", update_reference=True, **given)
        edit("m/config.json", **rope)
        assert [own.layer for own in facts("m", **given)] == ["model.rotary_emb"]

    def test_the_tokenizer_and_the_labels_count(self):
        save_tokenizer("m", 31)
        (found,) = self.facts()
        assert (found.layer, list(found.changes)) == ("input", ["tokenizer: vocabulary"])
        save_tokenizer("m", 30)
        edit("m/config.json", id2label={"0": "LABEL_1", "1": "LABEL_0"})
        assert [list(own.changes) for own in self.facts()] == [["labels: id2label"]]

    def test_a_commit_of_the_reference_alone_is_checked(self):
        Path("ckpt-doctor.toml").write_text('reference = "m.reference"')
        with pytest.raises(doctor.DoctorError, match="`reference`"):
            doctor.check("m")
        doctor.check("m", trust_config=True, update_reference=True)
        subprocess.run("git init -q && git add m", shell=True, check=True)
        edit("m/config.json", hidden_act="relu")
        report = doctor.check("m.reference", changed=True, trust_config=True)
        assert problems(report) == ["outputs-changed"]


def test_the_preprocessing_of_a_picture_model_counts():
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    transformers.ResNetForImageClassification(config).save_pretrained("m")
    Path("m/preprocessor_config.json").write_text(json.dumps({"rescale_factor": 1 / 255}))
    doctor.check("m", reference="r", update_reference=True)
    edit("m/preprocessor_config.json", newly_saved=True)
    assert facts("m", reference="r") == []
    edit("m/preprocessor_config.json", rescale_factor=1)
    assert len(facts("m", reference="r")) == 1


def test_a_version_1_reference_keeps_passing():
    stored = Path(__file__).with_name("stored_reference")
    source = (stored / "net.py").read_text()
    gate = {"model": "net.py:Net", "input": "float32[2,3,96,96]"}
    gate["reference"] = stored / "v1.reference"
    rewrite(source=source)
    assert doctor.check(stored / "net.safetensors", **gate).findings == ()
    rewrite(("1e-5", "1e-2"), source=source)
    assert [own.layer for own in facts(stored / "net.safetensors", **gate)] == ["norm"]


@pytest.mark.parametrize("count", [FINE, FINE + 1, 300_000])
def test_a_sketch_keeps_distances_even_of_one_value_beside_a_mask(count):
    def error(*tensors):
        outputs = {at: sketch_of(tensor, FINE) for at, tensor in enumerate(tensors)}
        data = {"dtype": "", "inputs": {}, "outputs": outputs, "calls": [], "settings": {}}
        return relative_error(*record_from(data).outputs.values())

    old = torch.randn(count) + 1
    sparse = old.index_fill(0, torch.tensor([count - 2]), 9.0)
    for new in (old + 0.01 * torch.randn(count), old.roll(FINE - 1), sparse):
        wanted = float((new - old)[1:].norm() / old[1:].norm())
        masked = (tensor.index_fill(0, torch.tensor([0]), -1e9) for tensor in (old, new))
        assert error(*masked) == pytest.approx(wanted, rel=0.06)
