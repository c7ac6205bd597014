"""What a port's proof must notice, and what it must call a loss."""

import os
import runpy
from pathlib import Path

import pytest
import torch
import transformers

import checkpoint_doctor as doctor
from checkpoint_doctor.probe.ports import search
from tests.support.judge import notes, problems
from tests.support.pretrained import llama

pytestmark = pytest.mark.usefixtures("in_process")

HEADS = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, returns="a, b", first="a", more="", width=4):
        super().__init__()
        self.body, self.a, self.b = nn.Linear(8, 16), nn.Linear(16, width), nn.Linear(16, 4)
        self.returns, self.order = returns, sorted("ab", key=lambda name: name != first)
        if more == "head":
            self.spare = nn.Linear(16, 5)
        elif more:
            self.register_buffer("spare", torch.randn(3) if more == "learnt" else torch.ones(3))

    def forward(self, x):
        h = self.body(x).relu()
        return eval(self.returns, {name: getattr(self, name)(h) for name in self.order})
"""


def port(old, new, out="out.pt", **options):
    Path("net.py").write_text(HEADS)
    state = runpy.run_path("net.py")["Net"](**old).state_dict()
    torch.save(state, "in.pt")
    models = {"model": "net.py:Net", "model_args": new, "from_model_args": old}
    options |= {"from_model": "net.py:Net", "input": "float32[5,8]"}
    return state, doctor.fix("in.pt", out, **models, **options)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a, b", "a, b"),
        ("dict(a=a, b=b)", "dict(b=b, a=a)"),
        ("dict(a=a, b=b)", "[a, b]"),
        ("a, b", "a, b, a + b"),
    ],
)
def test_outputs_of_one_shape_keep_their_places(old, new):
    state, report = port({"returns": old}, {"returns": new, "first": "b"})
    assert report.ok and "float32[5,8]" in notes(report)
    torch.testing.assert_close(torch.load("out.pt"), state)


def test_weights_that_no_compared_output_proves_are_refused():
    with pytest.raises(doctor.DoctorError, match=r"b\.weight"):
        port({"returns": "a"}, {})
    assert not os.path.exists("out.pt")


@pytest.mark.parametrize("more", ["head", "learnt", "constant"])
def test_dropping_trained_values_is_a_loss_in_a_recipe_too(more):
    state, report = port({"more": more}, {}, save_recipe="port.toml")
    is_loss = more != "constant"
    assert ("loss" in {repair.grade for repair in report.files[0].repairs}) == is_loss
    if is_loss:
        with pytest.raises(doctor.DoctorError, match="--backup"):
            doctor.fix("in.pt", in_place=True, recipe="port.toml")
        torch.testing.assert_close(torch.load("in.pt"), state)
    doctor.fix("in.pt", in_place=True, recipe="port.toml", backup=is_loss)
    torch.testing.assert_close(torch.load("in.pt"), torch.load("out.pt"))


def test_using_part_of_a_tensor_is_a_loss():
    state, report = port({"width": 8, "returns": "a[:, :4], b"}, {})
    assert [repair.grade for repair in report.files[0].repairs] == ["loss"]
    assert torch.equal(torch.load("out.pt")["a.weight"], state["a.weight"][:4])


WRAPPED = """
import transformers
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        config = transformers.AutoConfig.from_pretrained("old")
        self.inner = transformers.AutoModel.from_config(config)

    def forward(self, ids, kinds=None, mask=None):
        assert kinds is None
        return {returned}
"""


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("masks", [False, True])
def test_the_usual_input_has_padding(causal, masks, monkeypatch):
    monkeypatch.setattr(search, "_PATIENCE", 20)
    sizes = {"hidden_size": 8, "intermediate_size": 12, "num_attention_heads": 2, "vocab_size": 30}
    config = transformers.BertConfig(**sizes, num_hidden_layers=1, initializer_range=0.3)
    model = llama(transformers.LlamaModel) if causal else transformers.BertModel(config)
    model.save_pretrained("old")
    # What it returns for the padding itself is its own affair.
    returned = "self.inner(ids, mask)[0] * mask[..., None]" if masks else "self.inner(ids)[0]"
    Path("net.py").write_text(WRAPPED.format(returned=returned))
    report = doctor.fix("old", "out.pt", from_model="old", model="net.py:Net")
    assert problems(report) == ([] if masks else ["models-differ"])
    assert os.path.exists("out.pt") == masks
    assert "attention_mask=int64[2,12], with padding" in notes(report)


def test_a_port_that_is_cast_also_runs_in_that_dtype():
    norm = {"returns": "(a * 3000) / (a * 3000).pow(2).sum().sqrt(), b"}
    assert problems(port(norm, norm, dtype="float16")[1]) == ["imprecise-output"]
