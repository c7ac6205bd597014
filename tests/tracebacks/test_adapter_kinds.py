"""Adapters that a LoRA loader does not take are named alike by every command."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import checkpoint_doctor as doctor


def saved(*keys):
    save_file({key: torch.rand(2, 2) for key in keys}, "a.safetensors")
    return "a.safetensors"


@pytest.mark.parametrize(
    ("keys", "layout"),
    [
        (("lycoris_fc.lokr_w1", "lycoris_fc.lokr_w2"), "lycoris"),
        (("lora_unet_fc.hada_w1_a", "lora_unet_fc.hada_w1_b"), "web_ui"),
        (("base_model.model.fc.lokr_w1",), "peft"),
        (("<teapot>",), "textual_inversion"),
    ],
)
def test_another_kind_is_named_alone_and_with_a_model(keys, layout):
    (alone,) = doctor.inspect(saved(*keys)).findings
    assert (alone.rule, alone.severity.value) == ("adapter-kind", "info")
    Path("net.py").write_text("import torch\ndef net(): return torch.nn.Linear(3, 5)", "utf-8")
    (paired,) = doctor.inspect(saved(*keys), model="net.py:net").findings
    assert alone.facts.layout == paired.facts.layout == layout


def test_a_wrappers_prefix_and_a_second_spelling_are_renamed(cli):
    parts = ("a.lora_A", "a.lora_B", "b.lora.down", "b.lora.up")
    path = saved(*(f"unet.base_model.model.{part}.weight" for part in parts))
    assert cli("fix", "--in", path, "--out", "b.safetensors").status == 0
    assert set(load_file("b.safetensors")) == {
        f"unet.{layer}.lora_{side}.weight" for layer in "ab" for side in "AB"
    }


@pytest.mark.parametrize(
    "other", ["text_encoder.b.lora_linear_layer.down.weight", "unet.a.to_q.lora.down.weight"]
)
def test_spellings_that_diffusers_converts_raise_no_alarm(other):
    assert not doctor.inspect(saved("unet.b.lora_A.weight", other)).findings


def test_the_next_command_joins_the_folder_and_the_weight_name(cli):
    Path("log").write_text(
        'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\n'
        '    pipe.load_lora_weights("out/", weight_name="w.safetensors")\n'
        "ValueError: Invalid LoRA checkpoint.",
        encoding="utf-8",
    )
    assert "Next: ckpt-doctor inspect out/w.safetensors" in cli("explain", "log").out
