"""A trainer's folder is one checkpoint. The library that wrote it says whether it resumes."""

import json
import os
import shutil
from fractions import Fraction
from pathlib import Path

import peft
import pytest
import torch
import torch.distributed.checkpoint as dcp
import transformers
from accelerate import Accelerator
from safetensors.torch import load_file
from torch import nn

import checkpoint_doctor as doctor
from tests.support.files import RunsCommand, flip_bit, offset_of, read, save, weights, write
from tests.support.judge import assert_same_tensors, finding, notes, problems

NEWEST = "run/checkpoint-4"


def llama(**changes):
    sizes = {"hidden_size": 8, "intermediate_size": 12, "num_attention_heads": 2}
    sizes |= {"vocab_size": 16, "num_hidden_layers": 2} | changes
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes))


def train(model, folder, steps=4, resume=None, **options):
    rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(16, (8, 4))]
    # The fused default writes out of bounds when it is given state of other shapes.
    options.setdefault("optim", "adamw_torch")
    arguments = transformers.TrainingArguments(
        str(folder), max_steps=steps, save_steps=2, use_cpu=True, disable_tqdm=True, **options
    )
    trainer = transformers.Trainer(model, arguments, train_dataset=rows)
    trainer.train(resume_from_checkpoint=resume)
    return trainer


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    train(llama(), folder / "run").save_model()
    return folder / "run"


@pytest.fixture
def run(trained):
    shutil.copytree(trained, "run")


def test_a_sound_run_has_no_findings_and_names_its_newest(run):
    report = doctor.check("run", resume=True)
    assert not report.findings
    assert list({file.folder: 0 for file in report.files}) == ["run", "run/checkpoint-2", NEWEST]
    assert report.files[-1].resume_from == NEWEST
    (newest,) = doctor.inspect("run", resume=True).files
    assert (newest.path, newest.findings) == (NEWEST, ())
    assert [(own.kind, own.path) for own in newest.optimizers] == [("AdamW", "optimizer.pt")]


def test_check_lists_each_file_by_its_path_and_counts_the_folder_once(run, cli):
    files = cli("check", f"{NEWEST}/*", NEWEST, "--format", "json").json["files"]
    names = sorted(name for name in os.listdir(NEWEST) if not name.endswith(".json"))
    assert sorted(file["path"] for file in files) == [f"{NEWEST}/{name}" for name in names]
    assert (files[0]["path"], files[0]["folder"]) == (f"{NEWEST}/model.safetensors", NEWEST)
    assert "3 checkpoints passed" in cli("check", "run").said


@pytest.mark.parametrize("name", ["optimizer.pt", "scheduler.pt"])
def test_without_either_file_the_trainer_starts_a_fresh_optimizer(run, name):
    os.remove(f"{NEWEST}/{name}")
    assert doctor.inspect(NEWEST).ok
    assert name in finding(doctor.inspect(NEWEST, resume=True), "cannot-resume").message
    state = train(llama(), "again", 5, NEWEST).optimizer.state_dict()["state"]
    assert state[0]["step"] == 1


@pytest.mark.parametrize("name", ["trainer_state.json", "rng_state.pth", "model.safetensors"])
def test_every_part_is_missed(run, name):
    os.remove(f"{NEWEST}/{name}")
    report = doctor.check("run", resume=True)
    assert problems(report) == ["cannot-resume"]
    assert report.files[-1].resume_from == "run/checkpoint-2"


@pytest.mark.parametrize("text", ["", "{", "[]", '{"global_step": "4"}'])
def test_a_broken_record_of_the_step(run, text):
    write(f"{NEWEST}/trainer_state.json", text)
    assert "trainer_state.json" in finding(doctor.inspect(NEWEST), "cannot-resume").message


def test_the_advice_passes_over_a_save_that_never_began(run, cli):
    os.mkdir("run/checkpoint-10")
    with pytest.raises(ValueError, match="valid checkpoint"):
        train(llama(), "run", 5, True)
    assert doctor.check("run").ok
    assert not doctor.check("run", resume=True).ok
    words = doctor.inspect("run", resume=True).files[0].next
    assert words[2] == NEWEST
    assert cli(*words[1:]).status == 0


def test_the_verdict_covers_a_cut_optimizer(run):
    write(f"{NEWEST}/optimizer.pt", read(f"{NEWEST}/optimizer.pt")[:-3000])
    for report in (doctor.inspect(NEWEST), doctor.fix(NEWEST, "out")):
        assert finding(report, "truncated").message.startswith("optimizer.pt: ")
    failed = {file.path: problems(file) for file in doctor.check("run").files if problems(file)}
    assert failed == {f"{NEWEST}/optimizer.pt": ["truncated"]}
    excluded = doctor.check("run", exclude="optimizer.pt")
    assert excluded.ok
    assert "not examined: optimizer.pt" in notes(excluded)


def test_the_verdict_covers_the_values_of_the_moments(run):
    path = f"{NEWEST}/optimizer.pt"
    flip_bit(path, offset_of(path, torch.load(path)["state"][0]["exp_avg"]))
    assert finding(doctor.inspect(NEWEST), "checksum-mismatch").keys == (
        "optimizer.pt/state/0/exp_avg",
    )


@pytest.mark.parametrize("changes", [{"num_hidden_layers": 3}, {"intermediate_size": 10}], ids=str)
def test_another_models_optimizer(run, changes, spec):
    train(llama(**changes), "other")
    shutil.copy("other/checkpoint-4/optimizer.pt", NEWEST)
    with pytest.raises((ValueError, RuntimeError)):
        train(llama(), "again", 5, NEWEST)
    for options in ({}, {"resume": True}, {"model": spec(llama())}):
        assert problems(doctor.check(NEWEST, **options)) == ["optimizer-mismatch"]


def test_a_smaller_optimizer_is_judged_by_what_the_model_trains(spec):
    model = llama()
    model.model.layers[0].requires_grad_(False)
    train(model, "run")
    assert problems(doctor.inspect(NEWEST, resume=True)) == []
    assert not doctor.inspect(NEWEST, resume=True, model=spec(model)).findings
    report = doctor.inspect(NEWEST, resume=True, model=spec(llama()))
    assert problems(report) == ["optimizer-mismatch"]


def test_an_optimizer_from_another_step(run):
    shutil.copy("run/checkpoint-2/optimizer.pt", NEWEST)
    report = doctor.inspect(NEWEST, resume=True)
    assert "optimizer.pt is from step 2" in finding(report, "cannot-resume").message


def test_tied_weights_stacked_experts_and_adafactor_raise_no_alarm():
    sizes = {"hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 1, "vocab_size": 16}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "num_local_experts": 2}
    config = transformers.MixtralConfig(**sizes, **heads, tie_word_embeddings=True)
    train(transformers.MixtralForCausalLM(config), "run", 2, optim="adafactor")
    assert problems(doctor.check("run", resume=True)) == []


def test_the_weights_keep_the_rules_of_a_model_and_of_an_adapter(run):
    config = json.loads(read(f"{NEWEST}/config.json"))
    write(f"{NEWEST}/config.json", json.dumps(config | {"intermediate_size": 40}))
    assert "intermediate_size" in doctor.check("run", resume=True).findings[0].message
    lora = peft.LoraConfig(r=2, target_modules=["q_proj"], modules_to_save=["lm_head"])
    train(peft.get_peft_model(llama(), lora), "lora", 2)
    assert not doctor.check("lora", resume=True).findings
    config = json.loads(read("lora/checkpoint-2/adapter_config.json"))
    write("lora/checkpoint-2/adapter_config.json", json.dumps(config | {"r": 8}))
    assert "adapter_config.json" in doctor.check("lora", resume=True).findings[0].message


@pytest.mark.parametrize("name", ["training_args.bin", "rng_state.pth"])
@pytest.mark.parametrize("intruder", [RunsCommand(), Fraction(1, 2)], ids=["command", "class"])
def test_anything_else_in_a_side_file_is_reported(run, name, intruder):
    path = f"{NEWEST}/{name}"
    assert not doctor.inspect(path).findings
    save([torch.load(path, weights_only=False), intruder], path)
    assert problems(doctor.inspect(NEWEST)) == ["needs-unsafe-load"]


def test_a_side_files_classes_are_excused_only_there(run):
    shutil.copy(f"{NEWEST}/training_args.bin", "model.bin")
    assert problems(doctor.inspect("model.bin")) == ["needs-unsafe-load"]


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_save_under_sharded_fsdp(run):
    """Accelerate gives the weights and the optimizer a distributed folder each."""
    state = load_file(f"{NEWEST}/model.safetensors")
    dcp.save({"model": state}, checkpoint_id=f"{NEWEST}/pytorch_model_fsdp_0", no_dist=True)
    moments = {"optimizer": torch.load(f"{NEWEST}/optimizer.pt")}
    dcp.save(moments, checkpoint_id=f"{NEWEST}/optimizer_0", no_dist=True)
    for name in ("model.safetensors", "optimizer.pt"):
        os.remove(f"{NEWEST}/{name}")
    report = doctor.check(NEWEST, resume=True)
    assert ({file.folder for file in report.files}, problems(report)) == ({NEWEST}, [])
    doctor.fix(NEWEST, "out.safetensors", extract=True)
    assert_same_tensors(state, load_file("out.safetensors"))
    os.remove(f"{NEWEST}/optimizer_0/.metadata")
    assert problems(doctor.inspect(NEWEST)) == ["truncated"]


def test_accelerate_with_two_models():
    accelerator = Accelerator(cpu=True)
    for model in (nn.Linear(3, 2), nn.Linear(5, 4)):
        _, optimizer = accelerator.prepare(model, torch.optim.Adam(model.parameters()))
        sum(parameter.sum() for parameter in model.parameters()).backward()
        optimizer.step()
    accelerator.save_state("state")
    assert not doctor.check("state", resume=True).findings
    os.remove("state/optimizer.bin")
    with pytest.raises(FileNotFoundError):
        accelerator.load_state("state")
    assert "optimizer.bin" in finding(doctor.check("state", resume=True), "cannot-resume").message


def test_a_lightning_run_goes_by_its_steps():
    whole = {"pytorch-lightning_version": "2.5.0", "state_dict": weights(), "loops": {}}
    state = {"optimizer_states": [{"state": {}, "param_groups": []}], "lr_schedulers": []}
    save(whole | state | {"global_step": 9}, "run/best.ckpt")
    save(whole | state | {"global_step": 4}, "run/last.ckpt")
    assert doctor.inspect("run", resume=True).files[0].resume_from == "run/best.ckpt"
    save(whole | {"global_step": 9}, "run/best.ckpt")
    assert doctor.check("run").ok
    report = doctor.check("run", resume=True)
    assert "optimizer_states" in finding(report, "cannot-resume").message
    assert report.files[0].resume_from == "run/last.ckpt"


def test_resume_is_a_setting_of_the_gate():
    save(weights(), "a.pt")
    Path("ckpt-doctor.toml").write_text("resume = true\n")
    assert problems(doctor.check("a.pt")) == ["cannot-resume"]
    assert doctor.inspect("a.pt").ok


@pytest.mark.parametrize(
    "name",
    [
        "ASGD",
        "Adadelta",
        "Adafactor",
        "Adagrad",
        "Adam",
        "AdamW",
        "Adamax",
        "LBFGS",
        "Muon",
        "NAdam",
        "RAdam",
        "RMSprop",
        "Rprop",
        "SGD",
    ],
)
def test_each_of_torchs_optimizers_is_named(name, cli):
    model = nn.Linear(3, 2, bias=False)
    optimizer = getattr(torch.optim, name)(model.parameters())
    model.weight.sum().backward()
    optimizer.step(lambda: 0.0)
    save({"model": model.state_dict(), "optimizer": optimizer.state_dict()})
    (file,) = json.loads(cli("inspect", "in.pt", "--resume", "--format", "json").out)["files"]
    assert file["optimizers"] == [{"path": "optimizer", "kind": name, "parameter_count": 1}]
    assert "cannot-resume" not in [found["rule"] for found in file["findings"]]


def test_the_arguments_of_sentence_transformers_pass():
    import sentence_transformers as library

    names = [name for name in library.__all__ if name.endswith("TrainingArguments")]
    assert "SentenceTransformerTrainingArguments" in names
    for name in names:
        save(getattr(library, name)("run", use_cpu=True), "training_args.bin")
        assert not doctor.check("training_args.bin").findings, name
