"""`--input`: the model runs on the file's values."""

import runpy
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import checkpoint_doctor as doctor
from tests.support.judge import problems

SOURCE = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*(nn.Linear(4, 4) for _ in range(3)), nn.Dropout())
        {made}

    def forward(self, x, scale=1):
        return {returned}

def example():
    return {{"scale": 2, "x": torch.ones(2, 4)}}
"""


def saved(made="pass", returned="self.layers(x) * scale", huge=()):
    Path("net.py").write_text(SOURCE.format(made=made, returned=returned))
    state = runpy.run_path("net.py")["Net"]().state_dict()
    torch.save(state | {key: state[key] * 1e25 for key in huge}, "a.pt")


def inspected(spec="float32[2,4]", **options):
    options = {"model": "net.py:Net", "ignore": "huge-weights"} | options
    return doctor.inspect("a.pt", input=spec, **options).files[0]


HUGE = ("layers.0.weight", "layers.1.weight")


def test_state_that_is_never_saved(cli):
    """In real processes, since the second must import the model again."""
    saved("self.mix = torch.randn(4, 4)", "self.layers(x @ self.mix)")
    words = ["a.pt", "--model", "net.py:Net", "--input", "float32[2,4]", "--format", "json"]
    (finding,) = cli("inspect", *words).json["files"][0]["findings"]
    assert (finding["rule"], finding["keys"]) == ("unsaved-state", ["mix"])
    assert finding["facts"]["layer"]["name"] == "layers.0"


@pytest.mark.usefixtures("in_process")
class TestInProcess:
    def test_the_first_overflow_is_named_by_every_command(self):
        saved(huge=HUGE)
        options = {"model": "net.py:Net", "input": "float32[2,4]"}
        Path("ckpt-doctor.toml").write_text('model = "net.py:Net"\ninput = "float32[2,4]"')
        for report in (
            doctor.inspect("a.pt", **options),
            doctor.fix("a.pt", "b.pt", **options),
            doctor.check("a.pt", trust_config=True),
        ):
            finding, too_large = report.findings
            assert (too_large.rule, too_large.keys) == ("huge-weights", HUGE)
            assert finding.keys == ("layers.1.weight", "layers.1.bias")
            assert str(finding.locations[0]) == "net.py:12" and report.exit_status == 1

    def test_a_nan_from_code_without_weights(self):
        saved(returned="self.layers((x - 100).log())")
        (finding,) = inspected().findings
        assert (finding.facts.values, finding.facts.layer.name) == (("NaN",), "")

    @pytest.mark.parametrize(
        "returned",
        [
            "self.layers(x).masked_fill(x > 0, -torch.inf)",
            "self.layers((x / 0 * 0).nan_to_num())",
            "self.layers(x) + torch.randn(4)",
        ],
    )
    def test_a_healthy_model_raises_no_alarm(self, returned):
        saved("self.unused = torch.randn(3)", returned)
        file = inspected()
        assert not file.findings and any("ran on the input" in note for note in file.notes)

    def test_the_layer_that_raises(self):
        saved()
        (finding,) = inspected("float32[2,5]").findings
        assert finding.rule == "forward-failure" and "layers.0.weight" in finding.keys

    @pytest.mark.parametrize(
        "spec",
        [
            ["scale=float32[]", "x=float32[2, 4]<1"],
            "one.pt",
            "x=one.pt",
            "list.pt",
            "named é.safetensors",
            "net.py:example",
        ],
    )
    def test_each_form_of_input_arrives(self, spec):
        saved(huge=HUGE)
        x = torch.ones(2, 4)
        torch.save(x, "one.pt")
        torch.save([x, torch.tensor(2)], "list.pt")
        save_file({"x": x, "scale": torch.ones(1)}, "named é.safetensors")
        assert [finding.rule for finding in inspected(spec).findings] == ["non-finite-output"]

    @pytest.mark.parametrize(
        ("spec", "words"),
        [
            ("int64[2,7]", "need a bound"),
            ("floaty[2]", "not a dtype"),
            ("float32[2,x]", "whole numbers from 1"),
            ("int64[2]<", "whole numbers from 1"),
            ("gone.pt", "no such file"),
            ("net.py", "add the function"),
            ("net.py:exampel", "Did you mean `example`"),
            ("notes.txt", "does not hold plain tensors"),
        ],
    )
    def test_a_wrong_input_is_named(self, spec, words):
        saved()
        Path("notes.txt").write_text("hello")
        with pytest.raises(doctor.DoctorError, match=words):
            inspected(spec)

    def test_a_pass_that_was_not_made_is_mentioned(self):
        saved()
        assert any("was not run" in note for note in inspected(fast=True).notes)
        torch.save({"other": torch.ones(1)}, "a.pt")
        assert any("does not fit" in note for note in inspected().notes)
        with pytest.raises(doctor.DoctorError, match="needs --model"):
            doctor.inspect("a.pt", input="float32[2,4]")


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize(
    ("returned", "dtype", "expected"),
    [
        ("(h := self.layers(x) * 3000) / h.pow(2).mean().sqrt()", "float16", ["imprecise-output"]),
        ("(h := self.layers(x) * 3000) / h.pow(2).mean().sqrt()", "bfloat16", []),
        ("(h := self.layers(x) * 3000) / h.float().pow(2).mean().sqrt()", "float16", []),
        ("self.layers(x * 1e4 * 1e4)", "float16", ["non-finite-output"]),
        ("self.layers(x.float())", "float16", ["forward-failure"]),
        ("self.layers(x).masked_fill(x > 0, torch.finfo(x.dtype).min)", "float16", []),
    ],
)
def test_a_cast_runs_in_its_own_dtype(returned, dtype, expected):
    saved(returned=returned)
    options = {"model": "net.py:Net", "input": "float32[2,4]", "dtype": dtype}
    assert problems(doctor.fix("a.pt", "out.pt", **options)) == expected
