"""Adapters, loaded by the real libraries into live models."""

import pytest

import checkpoint_doctor as doctor

SETTING = """
import peft, transformers
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from peft import set_peft_model_state_dict
def base(kind="OPTForCausalLM", **changes):
    sizes = dict(vocab_size=21, hidden_size=8, ffn_dim=8, num_hidden_layers=2)
    config = transformers.OPTConfig(num_attention_heads=1, **sizes | changes)
    getattr(transformers, kind)(config).save_pretrained("base")
    return getattr(transformers, kind).from_pretrained("base")
def adapted(model, **changes):
    settings = dict(r=2, target_modules=["k_proj"], init_lora_weights=False)
    return get_peft_model(model, LoraConfig(**settings | changes))
def grown():
    model = base(tie_word_embeddings=False)
    model.resize_token_embeddings(30, mean_resizing=False)
    return model
def saved(model):
    model.save_pretrained("lora")
    return "lora"
def state(model):
    return get_peft_model_state_dict(model)
def emptied(folder):
    import safetensors.torch
    safetensors.torch.save_file({}, f"{folder}/adapter_model.safetensors")
    return folder
def kohya(tensors):
    return {k.replace("_A", "_down").replace("_B", "_up"): t for k, t in tensors.items()}
WHOLE = dict(modules_to_save=["embed_tokens", "lm_head"])
lora = saved(adapted(base()))
"""
UNET = """
import diffusers, peft
def unet(width=8):
    return diffusers.UNet2DConditionModel(
        block_out_channels=(width,), norm_num_groups=2, cross_attention_dim=4, layers_per_block=1,
        attention_head_dim=2, down_block_types=("DownBlock2D",), up_block_types=("UpBlock2D",),
    )
def pipeline(model):
    class Pipeline(diffusers.DiffusionPipeline, diffusers.loaders.StableDiffusionLoraLoaderMixin):
        def __init__(self, unet, text_encoder):
            self.register_modules(unet=unet, text_encoder=text_encoder)
    return Pipeline(model, None)
trained = unet()
trained.add_adapter(peft.LoraConfig(r=2, target_modules=["to_q"], init_lora_weights=False))
bare = peft.get_peft_model_state_dict(trained)
named = {f"unet.{key}": tensor for key, tensor in bare.items()}
"""


@pytest.mark.parametrize(
    "line",
    [
        "PeftModel.from_pretrained(base(), lora)",
        "PeftModel.from_pretrained(base(), lora, low_cpu_mem_usage=True)",
        "PeftModel.from_pretrained(grown(), saved(adapted(grown(), **WHOLE)))",
        "PeftModel.from_pretrained(base(), saved(adapted(base(), use_dora=True, bias='all')))",
        "PeftModel.from_pretrained(base(), saved(get_peft_model(base(), peft.PromptTuningConfig("
        "task_type='CAUSAL_LM', num_virtual_tokens=2))))",
        "PeftModel.from_pretrained(base(), saved(get_peft_model(base(), peft.VeraConfig(r=2))))",
        "adapted(base(), r=4, target_modules=['fc1']).load_adapter(lora, 'second')",
        "set_peft_model_state_dict(adapted(base()), state(adapted(base())))",
        "base().load_adapter(lora)",
        "transformers.AutoModelForCausalLM.from_pretrained(lora)",
        "transformers.OPTForCausalLM.from_pretrained(lora)",
        "m = adapted(grown(), **WHOLE); m.load_state_dict("
        "{k: t + 1 for k, t in m.state_dict().items() if 'lora_' in k}, strict=False)",
    ],
)
def test_a_healthy_load_gives_no_finding(job, line):
    program = job(SETTING + line).watched()
    assert (program.error, program.found) == (None, [])


FROM, SET = "PeftModel.from_pretrained", "set_peft_model_state_dict"
BASE, KEYS, EMPTY = "adapter-base", "adapter-keys", ("empty-adapter", {"lacks": "tensors"})
RANK = {"problem": "rank", "size": (2,), "model_size": (4,)}
GROWN = {"problem": "rows", "size": (30,), "model_size": (21,)}


@pytest.mark.parametrize(
    ("line", "rule", "fields"),
    [
        (f"{FROM}(adapted(base()), lora)", BASE, {"problem": "wrapped-twice"}),
        (f"{FROM}(base(hidden_size=12), lora)", BASE, {"size": (8, 8), "model_size": (12, 12)}),
        (f"{FROM}(base(num_hidden_layers=1), lora)", BASE, {"problem": "no-layer"}),
        (f"{FROM}(nn.Sequential(nn.Linear(2, 2)), lora)", BASE, {"problem": "no-layer"}),
        (f"{FROM}(base('OPTModel'), lora)", KEYS, {"is_for_other_class": True}),
        (
            f"{FROM}(base(tie_word_embeddings=False), saved(adapted(grown(), **WHOLE)))",
            BASE,
            GROWN,
        ),
        (f"{FROM}(base(), emptied(lora))", *EMPTY),
        ("adapted(base(), r=4).load_adapter(lora, 'default')", BASE, RANK),
        ("base(hidden_size=12).load_adapter(lora)", BASE, {"problem": "shape"}),
        ("base(num_hidden_layers=1).load_adapter(lora)", BASE, {"problem": "no-layer"}),
        ("transformers.AutoModelForCausalLM.from_pretrained(emptied(lora))", *EMPTY),
        (f"{SET}(adapted(base(), r=4), state(adapted(base())))", BASE, RANK),
        (f"{SET}(adapted(base(), **WHOLE), state(adapted(grown(), **WHOLE)))", BASE, GROWN),
        (
            f"{SET}(adapted(base(), target_modules=['fc1']), state(adapted(base())))",
            BASE,
            {"problem": "not-adapted"},
        ),
        (
            f"{SET}(adapted(base()), kohya(state(adapted(base()))))",
            KEYS,
            {"convention": "kohya's scripts and ComfyUI"},
        ),
        (
            f"{SET}(adapted(base()), state(adapted(base('OPTModel'))))",
            KEYS,
            {"is_for_other_class": True},
        ),
        (f"{SET}(adapted(base()), {{}})", *EMPTY),
    ],
)
def test_the_cause_is_named_at_the_users_line(job, line, rule, fields):
    program = job(f"{SETTING}{line}  # here").watched()
    assert program.found == [(rule, "error")], program.said
    assert program.has(**fields), program.facts
    assert program.marks() == ["here"]


def test_spare_copies_of_grown_embeddings_are_healthy(job):
    job(f"{SETTING}saved(adapted(grown(), **WHOLE))").alone()
    assert not doctor.inspect("lora").findings


def test_an_untrained_adapter_is_a_warning_unless_it_is_to_be_trained(job):
    load = f"{SETTING}{FROM}(base(), saved(adapted(base(), init_lora_weights=True))"
    assert job(f"{load})").watched().found == [("empty-adapter", "warning")]
    assert job(f"{load}, is_trainable=True)").watched().found == []


@pytest.mark.parametrize(
    ("line", "found", "kind"),
    [
        ("pipeline(unet()).load_lora_weights(named)", [], None),
        ("unet().load_lora_adapter(bare, prefix=None)", [], None),
        ("pipeline(unet()).load_lora_weights(bare)", ["adapter-keys"], "adapter-ignored"),
        ("unet().load_lora_adapter(named)", ["adapter-keys"], "adapter-ignored"),
        ("pipeline(unet(12)).load_lora_weights(named)", ["adapter-base"], "adapter-misfit"),
        (
            "pipeline(unet()).load_lora_weights("
            "{f'unet.base_model.model.{k}': t for k, t in bare.items()})",
            ["adapter-kind"],
            "misnamed-lora",
        ),
        (
            "pipeline(unet()).load_lora_weights({'lycoris_mid.hada_w1_a': torch.ones(2, 2)})",
            ["adapter-kind"],
            "not-a-lora",
        ),
    ],
)
def test_diffusers(job, line, found, kind):
    program = job(UNET + line).watched()
    assert program.found == [(rule, "error") for rule in found], program.said
    assert not found or program.facts.kind() == kind


@pytest.mark.parametrize(("rank", "found"), [(1, []), (2, [("shape-mismatch", "error")])])
def test_loaded_weights_stay_loaded_in_a_layer_that_replaces_theirs(job, rank, found):
    code = f"""
        model = nn.Sequential(nn.Linear(3, 3, bias=False), nn.Linear(3, 3))
        torch.save(model.state_dict(), "w.pt")
        model.load_state_dict(torch.load("w.pt"))
        other = nn.Linear(3, 3, bias=False)
        other.weight, other.extra = model[0].weight, nn.Parameter(torch.zeros(1))
        model[0] = other
        model.load_state_dict({{"0.extra": torch.ones({rank})}}, strict=False)
    """
    assert job(code).watched().found == found
