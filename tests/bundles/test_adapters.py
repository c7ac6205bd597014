"""PEFT adapters, judged by what PEFT computes with them."""

import json
import os
from collections import OrderedDict
from contextlib import suppress

import peft
import pytest
import safetensors.torch
import torch
import transformers
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from peft.tuners.tuners_utils import check_target_module_exists
from torch import nn

import checkpoint_doctor as doctor
from checkpoint_doctor.bundles.adapters.config import AdapterConfig
from checkpoint_doctor.model import adaptable
from tests.running.conftest import InProcessWorker
from tests.support.files import read, write
from tests.support.judge import finding, notes, problems
from tests.support.pretrained import edit, llama, logits, reloaded, save_tokenizer, settings

WEIGHTS, CONFIG = "adapter/adapter_model.safetensors", "adapter/adapter_config.json"
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def _worker_in_process(monkeypatch):
    monkeypatch.setattr(adaptable, "Worker", InProcessWorker)


def adapt(model, trained=True, config=None, **options):
    defaults = {"r": 4, "lora_alpha": 12, "target_modules": ["q_proj", "down_proj"]}
    model = peft.get_peft_model(model, config or peft.LoraConfig(**defaults | options))
    for parameter in model.parameters():
        if parameter.requires_grad and trained:
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained("adapter")
    return model.eval()


def base(model=None, **options):
    (model or llama()).save_pretrained("base", **options)
    return reloaded("base")


def rewrite(change):
    state = safetensors.torch.load(read(WEIGHTS))
    state = {change(key): value for key, value in state.items() if change(key)}
    write(WEIGHTS, safetensors.torch.save(state))


def assert_merges(model, kind=transformers.AutoModelForCausalLM):
    assert problems(doctor.fix("adapter", "merged", base="base")) == []
    torch.testing.assert_close(logits(reloaded("merged", kind)), logits(model), atol=2e-5, rtol=0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_rslora": True, "use_dora": True, "target_modules": "all-linear"},
        {"rank_pattern": {r"layers\.1\..*": 2}, "alpha_pattern": {"q_proj": 3}},
        {"target_modules": r".*\.[kv]_proj", "exclude_modules": ["0.self_attn.k_proj"]},
        {"layers_to_transform": [1], "modules_to_save": ["norm"]},
        {"modules_to_save": ["lm_head"]},
        {"modules_to_save": ["embed_tokens"]},
        {"modules_to_save": ["embed_tokens", "lm_head"], "ensure_weight_tying": True},
        {"target_modules": ["lm_head"]},
        {"target_modules": ["embed_tokens"], "use_dora": True},
        {"target_modules": ["embed_tokens", "lm_head"]},
        {"target_modules": ["embed_tokens"], "ensure_weight_tying": True},
    ],
    ids=str,
)
def test_a_sound_adapter_fits_a_tied_base_and_merges(options, spec):
    model = adapt(base(llama(tie_word_embeddings=True), max_shard_size="6KB"), **options)
    for other in (model, reloaded("base")):
        report = doctor.inspect("adapter", model=spec(other))
        assert (problems(report), report.files[0].fits) == ([], True)
    assert_merges(model)


@pytest.mark.parametrize("options", [{"lora_bias": True}, {"bias": "all"}, {"bias": "lora_only"}])
def test_biases(options):
    assert_merges(adapt(base(llama(attention_bias=True, mlp_bias=True)), **options))


@pytest.mark.parametrize("dora", [False, True])
@pytest.mark.parametrize("targets", [["c_attn", "c_proj"], ["c_proj", "lm_head"], ["wte"]])
def test_conv1d_in_a_base_without_its_prefix(dora, targets, spec):
    config = transformers.GPT2Config(n_layer=2, n_head=2, n_embd=8, vocab_size=20, n_positions=9)
    gpt = base(transformers.GPT2LMHeadModel(config))
    os.remove("base/model.safetensors")
    torch.save(gpt.transformer.state_dict(), "base/pytorch_model.bin")
    model = adapt(gpt, target_modules=targets, use_dora=dora)
    assert problems(doctor.inspect("adapter", model=spec(reloaded("base")))) == []
    assert_merges(model)


@pytest.mark.parametrize("dora", [False, True])
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_convolutions_in_a_plain_state_dict(dora, axes):
    def build():
        conv, norm = getattr(nn, f"Conv{axes}d"), getattr(nn, f"BatchNorm{axes}d")
        return nn.Sequential(OrderedDict(a=conv(3, 5, 3), norm=norm(5), b=conv(5, 6, 1))).eval()

    torch.save((net := build()).state_dict(), "base.pt")
    model = adapt(net, target_modules=["a", "b"], modules_to_save=["norm"], use_dora=dora)
    doctor.fix("adapter", "merged.pt", base="base.pt")
    (merged := build()).load_state_dict(torch.load("merged.pt"))
    given = torch.randn(2, 3, *[4] * axes)
    torch.testing.assert_close(merged(given), model(given))


@pytest.mark.parametrize("tied", [False, True])
def test_grown_embeddings_bring_their_tokenizer(tied, spec):
    grown = base(llama(tie_word_embeddings=tied))
    save_tokenizer("base", 40)
    grown.resize_token_embeddings(42, mean_resizing=False)
    model = adapt(grown)
    save_tokenizer("adapter", 40, ["<a>", "<b>"])
    found = finding(doctor.inspect("adapter", model=spec(reloaded("base"))), "adapter-base")
    assert (found.facts.problem, found.facts.size, found.facts.model_size) == ("rows", (42,), (40,))
    assert_merges(model)
    assert len(transformers.AutoTokenizer.from_pretrained("merged")) == 42
    assert settings("merged/config.json")["tie_word_embeddings"] is tied


def test_a_new_head():
    base(llama(pad_token_id=0))
    kind = transformers.AutoModelForSequenceClassification
    model = adapt(kind.from_pretrained("base", num_labels=3), task_type="SEQ_CLS")
    assert problems(doctor.inspect("adapter", model="base")) == []
    assert_merges(model, kind)
    assert settings("merged/config.json")["architectures"] == ["LlamaForSequenceClassification"]


def test_half_precision_is_rounded_once():
    model = adapt(base(llama().bfloat16()).float())
    exact = model.merge_and_unload().state_dict()
    assert "rounded to bfloat16" in notes(doctor.fix("adapter", "half", base="base"))
    doctor.fix("adapter", "full", base="base", dtype="float32")
    torch.testing.assert_close(reloaded("full").state_dict(), exact)
    rounded = {key: value.bfloat16() for key, value in exact.items()}
    torch.testing.assert_close(reloaded("half").state_dict(), rounded)


@pytest.mark.parametrize(
    ("config", "named"),
    [
        (lambda: peft.IA3Config(target_modules=["k_proj"], feedforward_modules=[]), "IA3"),
        (lambda: peft.LoHaConfig(target_modules=["k_proj"]), "LOHA"),
        (lambda: peft.AdaLoraConfig(target_modules=["k_proj"], total_step=9), "ADALORA"),
        (lambda: peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2), "PROMPT"),
        (lambda: peft.LoraConfig(init_lora_weights="pissa"), "pissa"),
        (lambda: peft.LoraConfig(trainable_token_indices=[1]), "trainable_token_indices"),
    ],
)
def test_other_kinds_are_healthy_and_refused_by_name(config, named, spec):
    adapt(base(), config=config())
    assert problems(doctor.inspect("adapter", model=spec(llama()))) == []
    with pytest.raises(doctor.DoctorError, match=named):
        doctor.fix("adapter", "merged", base="base")
    assert not os.path.exists("merged")


@pytest.mark.parametrize("changes", [{"num_hidden_layers": 1}, {"intermediate_size": 32}])
def test_another_base(changes, spec):
    adapt(llama())
    assert problems(doctor.inspect("adapter", model=spec(base(llama(**changes))))) == [
        "adapter-base"
    ]
    with pytest.raises(doctor.DoctorError, match="base that it was trained on"):
        doctor.fix("adapter", "merged", base="base")


def test_a_deeper_base_and_a_peft_model_of_another_rank(spec):
    other = adapt(llama(), r=2)
    adapt(llama())
    for model in (other, llama(num_hidden_layers=3)):
        assert problems(doctor.inspect("adapter", model=spec(model))) == ["adapter-base"]


@pytest.mark.parametrize("out", ["adapter", "base", WEIGHTS, "base/model.safetensors"])
def test_a_merge_replaces_neither_input(out):
    adapt(base())
    before = read(WEIGHTS), read("base/model.safetensors")
    with pytest.raises(doctor.DoctorError):
        doctor.fix("adapter", out, base="base", force=True)
    assert (read(WEIGHTS), read("base/model.safetensors")) == before


@pytest.mark.parametrize(
    ("old", "new", "needs_model"),
    [
        ("base_model.model.", "base_model.model._orig_mod.", False),
        ("base_model.model.", "module.base_model.model.", False),
        ("base_model.model.", "base_model.model.base_model.model.", False),
        ("base_model.model.", "", False),
        ("lora_B.", "lora_B.mine.", False),
        ("model.model.", "model.", True),
        ("model.layers", "model.language_model.layers", True),
    ],
)
def test_keys_that_peft_skips_are_mended(old, new, needs_model, spec):
    model = adapt(base())
    rewrite(lambda key: key.replace(old, new))

    def loads(folder):
        again = peft.PeftModel.from_pretrained(reloaded("base"), folder)
        return torch.equal(logits(again), logits(model))

    assert not loads("adapter")
    own = spec(llama()) if needs_model else None
    assert problems(doctor.inspect("adapter", model=own)) == ["adapter-keys"]
    assert problems(doctor.fix("adapter", "out", model=own)) == []
    assert loads("out")
    assert_merges(model)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"r": 8}, "r"),
        ({"use_dora": True}, "use_dora"),
        ({"target_modules": ["q_proj"]}, "target_modules"),
    ],
)
def test_a_config_that_is_not_its_own(fields, named):
    model = adapt(base())
    edit(CONFIG, **fields)
    assert finding(doctor.check("."), "adapter-config").facts.settings == (named,)
    assert problems(doctor.fix("adapter", "merged", base="base")) == ["adapter-config"]
    assert not os.path.exists("merged")
    assert problems(doctor.fix("adapter", "out", unsafe=True)) == []
    assert torch.equal(
        logits(peft.PeftModel.from_pretrained(reloaded("base"), "out")), logits(model)
    )


def test_an_adapter_that_holds_or_changes_nothing():
    adapt(llama(), trained=False)
    assert problems(doctor.inspect("adapter")) == ["empty-adapter"]
    adapt(llama())
    rewrite(lambda key: key if "lora_A" in key else None)
    assert problems(doctor.inspect("adapter")) == ["adapter-config"]
    hollow = {key: torch.empty(0) for key in safetensors.torch.load(read(WEIGHTS))}
    for state in (hollow, {}):
        write(WEIGHTS, safetensors.torch.save(state))
        assert "empty-adapter" in problems(doctor.inspect("adapter"))


def test_a_pattern_that_never_ends_is_stopped():
    adapt(llama())
    edit(CONFIG, target_modules=r"((.|.)*)*\1\2x\1")
    assert "adapter-config" in problems(doctor.inspect("adapter"))


LAYERS = ["lm_head", "model.layers.0.mlp.up", "model.layers.1.mlp.up", "model.h.2.experts.0.up"]
NAMES = st.lists(st.sampled_from(["up", "mlp.up", "p", "lm_head", *LAYERS]), min_size=1, max_size=3)


@given(
    targets=NAMES,
    excluded=st.none() | NAMES | st.just(r".*\.1\..*"),
    saved=st.none() | st.just(["mlp"]),
    blocks=st.sampled_from([(None, None), (0, None), ([1, 2], "h"), ([0], ["experts", "layers"])]),
)
def test_targets_are_those_of_peft(targets, excluded, saved, blocks):
    fields = {"target_modules": targets, "exclude_modules": excluded, "modules_to_save": saved}
    fields |= {"layers_to_transform": blocks[0], "layers_pattern": blocks[1]}
    for layer in LAYERS:
        expected = bool(check_target_module_exists(peft.LoraConfig(**fields), layer))
        assert AdapterConfig(fields).targets(layer) == expected


def test_no_value_in_a_config_crashes(spec):
    adapt(base())
    healthy, model = settings(CONFIG), spec(llama())
    odd = [None, 0, -1, 10**400, 1.5, True, "(", [], [1], [[]], {}, {"(": 1}, {"q_proj": "x"}]
    names = ["r", "lora_alpha", "rank_pattern", "alpha_pattern", "target_modules", "peft_type"]
    names += ["exclude_modules", "modules_to_save", "layers_to_transform", "layers_pattern"]

    @hypothesis_settings(max_examples=80)
    @given(st.dictionaries(st.sampled_from(names), st.sampled_from(odd), min_size=1, max_size=2))
    def run(fields):
        write(CONFIG, json.dumps(healthy | fields))
        is_sound = doctor.inspect("adapter", model=model).ok
        with suppress(doctor.DoctorError):
            assert doctor.fix("adapter", dry_run=True, base="base").ok or not is_sound

    run()
