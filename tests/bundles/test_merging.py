"""A merge computes what the PeftModel does, or is refused with nothing written."""

import importlib.util
import os
import shutil
from collections import OrderedDict
from pathlib import Path

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file
from torch import nn
from transformers.pytorch_utils import Conv1D

import checkpoint_doctor as doctor
from checkpoint_doctor.model import adaptable, worker
from checkpoint_doctor.probe.layer_use import layer_kind, read_directly
from tests.bundles.test_adapters import adapt, assert_merges, base
from tests.running.conftest import InProcessWorker
from tests.support.judge import finding, problems
from tests.support.pretrained import edit, llama, logits, reloaded, settings

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def _worker_in_process(monkeypatch):
    monkeypatch.setattr(adaptable, "Worker", InProcessWorker)


@pytest.fixture(scope="module")
def sweep():
    path = Path(__file__).parents[2] / "scripts" / "sweep_merges.py"
    spec = importlib.util.spec_from_file_location("sweep_merges", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


SAMPLE = {
    # nn.MultiheadAttention reads the weight of its last layer, and never calls that.
    "siglip_vision_model": {"all-linear": "refused"},
    # Their files have other names than their models.
    "gpt_neox": {"saved": "right", "grown": "right"},
    "mixtral": {"saved": "right"},
    "gemma3": {"embeddings": "right"},
    # Square Conv1D, and an embedding whose name PEFT does not tie.
    "gpt2": {"dora": "right", "tied-saved": "right"},
    # Untying also parts a bias.
    "bert": {"tied": "right", "grown": "right"},
    "opt": {"grown": "right"},
    "t5": {"all-linear": "right", "embeddings": "refused"},
    # A buffer would have to grow too.
    "bart": {"grown": "refused"},
    "mamba": {"plain": "refused"},
}


@pytest.mark.parametrize("model_type", SAMPLE)
def test_a_sample_of_the_sweep(sweep, model_type):
    wanted = SAMPLE[model_type]
    results = sweep.sweep(model_type, sweep.architectures()[model_type], list(wanted))
    assert {kind: outcome for kind, (outcome, _) in results.items()} == wanted, results


def gpt2(**changes):
    sizes = {"n_layer": 1, "n_head": 2, "n_embd": 8, "vocab_size": 20, "n_positions": 9}
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes | changes))


def assert_refused(words, out="merged", source="base", **options):
    with pytest.raises(doctor.DoctorError, match=words):
        doctor.fix("adapter", out, base=source, **options)
    assert not os.path.exists(out)


def test_dora_parts_a_tie_that_peft_was_told_to_keep(monkeypatch):
    """In a real process."""
    monkeypatch.setattr(adaptable, "Worker", worker.Worker)
    options = {"target_modules": ["embed_tokens"], "use_dora": True, "ensure_weight_tying": True}
    assert_merges(adapt(base(llama(tie_word_embeddings=True)), **options))
    assert settings("merged/config.json")["tie_word_embeddings"] is False


def test_a_parted_tie_needs_a_config_on_both_sides():
    adapt(base(llama(tie_word_embeddings=True)), target_modules=["embed_tokens"])
    assert_refused("folder as --out", out="merged.safetensors")
    assert_refused("folder as --base", out="merged.safetensors", source="base/model.safetensors")


def test_a_tie_in_a_state_dict_is_not_parted():
    net = nn.Sequential(OrderedDict(table=nn.Embedding(9, 4), head=nn.Linear(4, 9, bias=False)))
    net.head.weight = net.table.weight
    torch.save(net.state_dict(), "base.pt")
    adapt(net, target_modules=["head"])
    assert_refused("one side of a tie", out="merged.pt", source="base.pt")


@pytest.mark.parametrize("last", ["c_attn", "lm_head"])
def test_a_square_weight_in_a_bare_file_is_merged_only_if_its_layout_shows(last):
    model = adapt(base(gpt2(tie_word_embeddings=False)), target_modules=["c_proj", last])
    if last == "lm_head":
        assert_refused("square", out="merged.safetensors", source="base/model.safetensors")
    else:
        wanted = logits(model)
        doctor.fix("adapter", "merged.safetensors", base="base/model.safetensors")
        shutil.copy("merged.safetensors", "base/model.safetensors")
        torch.testing.assert_close(logits(reloaded("base")), wanted)


def test_square_conv1d_and_linear_layers_in_one_model():
    sizes = {"hidden_size": 8, "intermediate_size": 12, "num_attention_heads": 2}
    encoder = transformers.ViTConfig(**sizes, num_hidden_layers=1, image_size=8, patch_size=4)
    kind = transformers.VisionEncoderDecoderModel
    config = kind.config_class.from_encoder_decoder_configs(encoder, gpt2().config)
    kind(config).save_pretrained("base")
    model = adapt(kind.from_pretrained("base"), target_modules="all-linear")
    doctor.fix("adapter", "merged", base="base")
    given = {"pixel_values": torch.randn(1, 3, 8, 8), "decoder_input_ids": torch.tensor([[3, 4]])}
    torch.testing.assert_close(
        kind.from_pretrained("merged")(**given).logits, model(**given).logits
    )


def test_an_ordinary_adapter_starts_no_process_and_takes_large_tensors(monkeypatch):
    monkeypatch.setattr(adaptable, "Worker", None)
    assert_merges(adapt(base(llama(attention_bias=True)), target_modules="all-linear"))
    net = nn.Sequential(nn.Linear(600, 600, bias=False))
    torch.save(net.state_dict(), "base.pt")
    wanted = adapt(net, target_modules=["0"]).merge_and_unload().state_dict()
    doctor.fix("adapter", "merged.pt", base="base.pt")
    torch.testing.assert_close(torch.load("merged.pt"), wanted)


def test_a_base_that_cannot_be_built_takes_changes_within_its_blocks_only():
    model = adapt(base())
    edit("base/config.json", model_type="own", architectures=["Own"], auto_map={"AutoModel": "a.B"})
    Path("base/a.py").write_text("open('ran', 'w')")
    doctor.fix("adapter", "out", base="base")
    torch.testing.assert_close(
        load_file("out/model.safetensors"), dict(model.merge_and_unload().state_dict())
    )
    adapt(llama(), modules_to_save=["lm_head"])
    assert_refused("cannot be built")
    assert not os.path.exists("ran")


def test_rounding_that_loses_the_update_is_a_finding_with_its_share():
    model = adapt(base(llama().bfloat16()).float(), lora_alpha=0.01)
    before = load_file("base/model.safetensors")
    exact = model.merge_and_unload().state_dict()
    keys = [key for key in before if "q_proj" in key or "down_proj" in key]
    update = torch.cat([(exact[key] - before[key]).flatten() for key in keys])
    error = torch.cat([(exact[key].bfloat16() - exact[key]).flatten() for key in keys])
    report = doctor.fix("adapter", "merged", base="base")
    share = finding(report, "rounded-update").facts.share
    assert share == pytest.approx(float(error.norm() / update.norm()), rel=0.01)
    assert report.exit_status == 1 and not os.path.exists("merged")
    for options in ({"unsafe": True}, {"dtype": "bfloat16"}):
        report = doctor.fix("adapter", "merged", base="base", force=True, **options)
        assert problems(report) == ["rounded-update"]
        assert "loss" in {repair.grade for repair in report.files[0].repairs}
        rounded = {key: value.bfloat16() for key, value in exact.items()}
        torch.testing.assert_close(load_file("merged/model.safetensors"), rounded)
    assert problems(doctor.fix("adapter", "wide", base="base", dtype="float32")) == []


class Shifted(nn.Embedding):
    def forward(self, ids):
        return super().forward(ids + 2)


class Written(nn.Linear):
    def forward(self, x):
        return x @ self.weight.T


class Reads(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.called = nn.Embedding(9, 4), nn.Linear(4, 4)

    def scores(self, x):
        return x @ self.table.weight.T

    def forward(self, ids):
        return self.scores(self.called(self.table(ids).to(self.called.weight.dtype)))


def test_layers_in_which_a_sum_is_not_the_adapter():
    layers = Shifted(9, 4), Written(4, 4), Conv1D(4, 4), nn.Conv1d(2, 2, 3, padding_mode="reflect")
    assert [layer_kind(layer, Conv1D) for layer in layers] == ["other", "plain", "turned", "other"]
    model = Reads()
    assert read_directly(model) == {model.table}


def test_an_adapter_for_the_model_without_its_head():
    base(llama(tie_word_embeddings=True))
    config = peft.LoraConfig(target_modules=["embed_tokens"], task_type="FEATURE_EXTRACTION")
    model = adapt(transformers.AutoModel.from_pretrained("base"), config=config)
    assert problems(doctor.fix("adapter", "merged", base="base")) == []
    ids = torch.tensor([[3, 4, 5]])
    torch.testing.assert_close(reloaded("merged", transformers.AutoModel)(ids)[0], model(ids)[0])
