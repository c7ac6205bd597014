"""Two folders are equal only if their configs are."""

import shutil

import peft
import pytest
import torch

import checkpoint_doctor as doctor
from tests.support.pretrained import edit, llama, logits, reloaded


@pytest.mark.parametrize(
    ("fields", "is_equal"),
    [
        ({"hidden_act": "relu"}, False),
        ({"rope_parameters": {"rope_type": "default", "rope_theta": 2.0}}, False),
        ({"rope_parameters": {"rope_theta": 10000, "rope_type": "default"}}, True),
        ({"transformers_version": "5.0.0", "use_cache": False, "_name_or_path": "b"}, True),
    ],
)
def test_folders_are_equal_just_if_they_compute_alike(cli, fields, is_equal):
    llama().save_pretrained("a")
    edit(shutil.copytree("a", "b") + "/config.json", **fields)
    assert torch.equal(logits(reloaded("a")), logits(reloaded("b"))) == is_equal
    for name in ("text", "json", "html"):
        result = cli("diff", "a", "b", "--format", name)
        assert (result.status, next(iter(fields)) in result.out) == (not is_equal, not is_equal)
    assert doctor.diff("a", "b", only="lm_head.*").equal
    assert doctor.diff("a", "b/model.safetensors").equal


def test_an_adapters_scale_counts_and_the_order_of_its_targets_does_not():
    lora = peft.LoraConfig(r=2, target_modules=["q_proj", "v_proj"])
    peft.get_peft_model(llama(), lora).save_pretrained("a")
    config = shutil.copytree("a", "b") + "/adapter_config.json"
    for targets in (["q_proj", "v_proj"], ["v_proj", "q_proj"]):
        edit(config, target_modules=targets)
        assert doctor.diff("a", "b").equal
    edit(config, lora_alpha=32)
    assert doctor.diff("a", "b").config_changes == ("adapter_config.json: lora_alpha 8 -> 32",)
