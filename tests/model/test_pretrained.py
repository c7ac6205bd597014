"""Hugging Face folders, judged by from_pretrained."""

import json
import os

import pytest
import safetensors.torch
import torch
import transformers

import checkpoint_doctor as doctor
from tests.support.files import read, save, write
from tests.support.judge import assert_same_tensors, notes, problems


@pytest.fixture
def gpt():
    config = transformers.GPT2Config(n_layer=2, n_head=2, n_embd=8, vocab_size=20, n_positions=6)
    return transformers.GPT2LMHeadModel(config)


def loading_info(folder):
    return transformers.GPT2LMHeadModel.from_pretrained(folder, output_loading_info=True)[1]


def test_only_what_from_pretrained_gets_wrong_is_an_error(gpt):
    gpt.save_pretrained("gpt")
    # As published: no base prefix, no tied head, and a mask that is no longer kept.
    state = dict(gpt.transformer.state_dict()) | {"h.0.attn.bias": torch.ones(1, 1, 6, 6)}
    save(state | {"extra.weight": torch.ones(2)}, "gpt/model.safetensors")
    assert not loading_info("gpt")["missing_keys"]

    write("lacking/config.json", read("gpt/config.json"))
    del state["h.1.mlp.c_fc.bias"]
    save(state, "lacking/model.safetensors")
    write("untied/config.json", read("gpt/config.json"))
    head = torch.randn(20, 8)
    save(gpt.state_dict() | {"lm_head.weight": head}, "untied/model.safetensors")
    assert torch.equal(type(gpt).from_pretrained("untied").lm_head.weight, head)

    report = doctor.check(["gpt", "lacking", "untied"], model="gpt")
    published, lacking, untied = report.files
    assert "without a trial load" not in notes(report)
    assert problems(published) == problems(untied) == []
    assert problems(lacking) == ["missing-key"]
    assert set(lacking.findings[0].keys) == loading_info("lacking")["missing_keys"]


def test_a_family_whose_files_keep_older_names_fits_its_config_and_its_manifest(cli):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    model = transformers.ViTModel(transformers.ViTConfig(num_hidden_layers=1, **sizes))
    model.save_pretrained("vit")
    assert safetensors.torch.load_file("vit/model.safetensors").keys() != model.state_dict().keys()
    assert not doctor.inspect("vit", model="vit").findings
    cli("manifest", "--model", "vit", "--out", "vit.json")
    assert not doctor.inspect("vit", model="vit.json").findings


def test_from_pretrained_opens_the_shards_that_we_write(gpt):
    gpt.save_pretrained("gpt")
    assert doctor.fix("gpt", "sharded", max_shard_size="2KB").ok
    assert len([name for name in os.listdir("sharded") if "-of-" in name]) > 2
    loaded = transformers.GPT2LMHeadModel.from_pretrained("sharded")
    assert_same_tensors(gpt.state_dict(), loaded.state_dict())

    assert doctor.fix("sharded", "merged.safetensors").ok
    assert_same_tensors(
        *map(safetensors.torch.load_file, ["gpt/model.safetensors", "merged.safetensors"])
    )


def test_remote_code_does_not_run_unasked():
    classes = {"AutoConfig": "code.Config", "AutoModel": "code.Net"}
    config = {"model_type": "own", "architectures": ["Net"], "auto_map": classes}
    write("own/config.json", json.dumps(config))
    write("own/code.py", f"open({os.path.abspath('ran')!r}, 'w')")
    save({"w": torch.ones(1)}, "own/model.safetensors")
    with pytest.raises(doctor.DoctorError, match="--trust-remote-code"):
        doctor.inspect("own", model="own")
    assert not os.path.exists("ran")


def test_one_absent_expert_is_named_as_the_file_would_name_it():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "vocab_size": 9, "num_local_experts": 2}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.MixtralConfig(num_hidden_layers=1, **sizes, **heads)
    transformers.MixtralForCausalLM(config).save_pretrained("moe")
    state = safetensors.torch.load_file("moe/model.safetensors")
    del state[absent := "model.layers.0.block_sparse_moe.experts.1.w1.weight"]
    save(state := {key: value.clone() for key, value in state.items()}, "moe/model.safetensors")
    with pytest.raises(RuntimeError):
        transformers.MixtralForCausalLM.from_pretrained("moe")
    (found,) = doctor.fix("moe", "out", model="moe", unsafe=True).findings
    assert (found.rule, found.keys) == ("missing-key", (absent,))
    assert_same_tensors(state, safetensors.torch.load_file("out/model.safetensors"))


QUANTIZED_LEAVES = {
    "bitsandbytes": ("weight", "weight.absmax", "weight.quant_state.bitsandbytes__nf4"),
    "gptq": ("qweight", "qzeros", "scales", "g_idx"),
    "compressed-tensors": ("weight_packed", "weight_scale", "weight_shape"),
    "one of tomorrow": ("codes", "codebooks"),
}


def test_keys_that_a_quantizer_consumes_are_kept_whether_or_not_it_is_installed(cli, gpt):
    gpt.config.quantization_config = {"quant_method": "bitsandbytes", "load_in_4bit": True}
    gpt.config.architectures = [type(gpt).__name__]
    gpt.config.save_pretrained("config")
    cli("manifest", "--model", "config", "--out", "model.json")
    for leaves in QUANTIZED_LEAVES.values():
        state = {key: value.clone() for key, value in gpt.state_dict().items()}
        for key in [
            key for key in state if (state[key].dim() == 2 and ".h." in key) or "wpe" in key
        ]:
            packed = torch.randint(256, (state.pop(key).numel() // 2, 1), dtype=torch.uint8)
            state |= {key.removesuffix("weight") + leaf: packed.clone() for leaf in leaves}
        save(state, "in.safetensors")
        options = {"model": "model.json", "unsafe": True, "force": True}
        assert not doctor.fix("in.safetensors", "out.safetensors", **options).findings
        assert_same_tensors(state, safetensors.torch.load_file("out.safetensors"))

    del state["transformer.ln_f.bias"]
    report = doctor.inspect(save(state, "in.safetensors"), model="model.json")
    assert [f.keys for f in report.findings] == [("transformer.ln_f.bias",)]


def test_a_dequantized_folder_loses_its_quantization_config(gpt):
    gpt.save_pretrained("plain")
    config = json.loads(read("plain/config.json"))
    quantizer = {"quantization_config": {"quant_method": "bitsandbytes", "load_in_8bit": True}}
    write("int8/config.json", json.dumps(config | quantizer).encode())
    state, layer = (
        safetensors.torch.load_file("plain/model.safetensors"),
        "transformer.h.0.mlp.c_fc",
    )
    codes, scales = torch.randint(-127, 128, (32, 8), dtype=torch.int8), torch.rand(32)
    state |= {f"{layer}.weight": codes, f"{layer}.SCB": scales}
    safetensors.torch.save_file(state, "int8/model.safetensors", {"format": "pt"})

    assert doctor.fix("int8", "fixed", model="plain", unsafe=True, save_recipe="r.toml").ok
    assert doctor.fix("int8", "replayed", recipe="r.toml").ok
    for folder in ("fixed", "replayed"):
        assert json.loads(read(f"{folder}/config.json")) == config
        loaded = type(gpt).from_pretrained(folder).get_submodule(layer).weight
        torch.testing.assert_close(loaded, (codes * scales[:, None] / 127).T)

    doctor.fix("int8", "cast", dtype="bfloat16")
    assert "quantization_config" in json.loads(read("cast/config.json"))
