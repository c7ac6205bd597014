"""Loaders that fail on a folder."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import checkpoint_doctor as doctor

AUTO = "import transformers\ntransformers.AutoModel.from_pretrained('{}')  # here"


@pytest.fixture
def bert():
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 8, "vocab_size": 9}
    return BertModel(BertConfig(num_hidden_layers=1, **sizes))


def test_shards_with_one_defect_are_one_finding(job, bert):
    bert.save_pretrained("bert", max_shard_size=1000)
    shards = sorted(Path("bert").glob("*.safetensors"))
    for number, shard in enumerate(shards):
        pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\n"
        shard.write_text(f"{pointer}size {900 + number}\n")
    program = job(AUTO.format("bert")).watched()
    assert program.found == [("not-a-checkpoint", "error")]
    (finding,) = doctor.inspect("bert").findings
    assert finding.facts.files == tuple(shard.name for shard in shards)
    assert set(finding.keys) == set(bert.state_dict())


def test_an_absent_shard_and_a_broken_config(job, bert):
    bert.save_pretrained("bert", max_shard_size=1000)
    (shard := max(Path("bert").glob("*.safetensors"))).unlink()
    program = job(AUTO.format("bert")).watched()
    assert shard.name in program.said
    assert program.marks() == ["here"]
    bert.save_pretrained("other")
    Path("other/config.json").write_text('{"model_type": "be')
    for code in (AUTO, "import transformers\ntransformers.pipeline('fill-mask', '{}')"):
        assert job(code.format("other")).watched().found == [("unreadable-config", "error")]


def test_the_folder_above_the_model(job, bert):
    bert.save_pretrained("out/final")
    assert job(AUTO.format("out")).watched().has(with_config=(str(Path("out/final")),))
    caught = "import transformers\ntry: transformers.AutoModel.from_pretrained('out')\nexcept: pass"
    assert job(caught).watched().found == []


def test_an_adapter_is_not_a_model(job, bert):
    from peft import LoraConfig, get_peft_model

    get_peft_model(bert, LoraConfig(init_lora_weights=False)).save_pretrained("lora")
    program = job("import transformers\ntransformers.AutoConfig.from_pretrained('lora')").watched()
    assert program.found == [("unmerged-adapter", "error")]
    report = doctor.inspect("lora")
    assert not report.findings
    assert "adapter, not a model" in " ".join(report.files[0].notes)


def test_diffusers_loaders(job):
    import diffusers

    sizes = {"block_out_channels": (4,), "norm_num_groups": 2, "attention_head_dim": 2}
    blocks = {"down_block_types": ("DownBlock2D",), "up_block_types": ("UpBlock2D",)}
    diffusers.UNet2DModel(**sizes, **blocks).save_pretrained("pipe/unet")
    index = {"_class_name": "DDPMPipeline", "unet": ["diffusers", "UNet2DModel"]}
    index["scheduler"] = ["diffusers", "DDPMScheduler"]
    Path("pipe/model_index.json").write_text(json.dumps(index))
    program = job("import diffusers\ndiffusers.DiffusionPipeline.from_pretrained('pipe')").watched()
    assert {rule for rule, _ in program.found} == {"missing-component"}, program.said
    Path("vae.safetensors").write_text("<!DOCTYPE html><html>Sign in</html>")
    code = "import diffusers\ndiffusers.AutoencoderKL.from_single_file('vae.safetensors')"
    assert job(code).watched().found == [("not-a-checkpoint", "error")]


def resume_points(program):
    return [f.facts.path for f in program.report.findings if f.facts.kind() == "resume-point"]


TRAINER = """
    import transformers
    class Model(nn.Linear):
        def forward(self, x):
            return {{"loss": super().forward(x).sum() + {loss}}}
    arguments = transformers.TrainingArguments(
        "out", max_steps={steps}, save_steps=1, use_cpu=True, report_to=[], disable_tqdm=True
    )
    trainer = transformers.Trainer(Model(2, 1), arguments, train_dataset=[{{"x": torch.ones(2)}}])
    trainer.train(resume_from_checkpoint={resume})
"""


@pytest.mark.parametrize("name", ["trainer_state.json", "optimizer.pt"])
def test_a_resume_names_the_newest_whole_checkpoint(job, name):
    job(TRAINER.format(steps=3, resume=None, loss=0)).alone()
    # An error of the training itself is not the checkpoint's.
    assert job(TRAINER.format(steps=4, resume=True, loss="1 / 0")).watched().found == []
    broken = Path("out/checkpoint-3", name)
    broken.write_bytes(broken.read_bytes()[:90])
    program = job(TRAINER.format(steps=4, resume=True, loss=0)).watched()
    assert name in program.said
    assert resume_points(program) == [str(Path("out/checkpoint-2"))]
    assert job(TRAINER.format(steps=4, resume="'out/checkpoint-2'", loss=0)).watched().found == []


def test_load_state(job):
    code = """
        import accelerate
        accelerator = accelerate.Accelerator(cpu=True)
        model = nn.Linear(2, 1)
        accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.1))
        accelerator.{}
    """
    job(code.format("save_state('run/step_1')")).alone()
    shutil.copytree("run/step_1", "run/step_2")
    Path("run/step_2/optimizer.bin").unlink()
    program = job(code.format("load_state('run/step_2')")).watched()
    assert "optimizer.bin" in program.said
    assert resume_points(program) == [str(Path("run/step_1"))]


@pytest.mark.parametrize(("token", "rules"), [(6, []), (7, ["tokenizer-mismatch"])])
def test_added_tokens_in_an_unknown_architecture(token, rules):
    Path("own").mkdir()
    tensors = {"text.emb.weight": torch.rand(7, 3), "pos_emb.weight": torch.rand(2, 3)}
    torch.save(tensors, "own/pytorch_model.bin")
    Path("own/config.json").write_text(json.dumps({"model_type": "own", "vocab_size": 7}))
    Path("own/added_tokens.json").write_text(json.dumps({"<turn>": token}))
    assert [finding.rule for finding in doctor.inspect("own").findings] == rules
