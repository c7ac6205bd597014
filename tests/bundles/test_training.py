"""A trainer's folder is one checkpoint. The library that wrote it says whether it resumes."""

import json
import os
import shutil
import venv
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
from checkpoint_doctor.diagnosis.resuming import ONLY_FILES
from checkpoint_doctor.model import restoring, worker
from checkpoint_doctor.probe.requests.registry import handler_for
from checkpoint_doctor.probe.session import Session
from tests.support.files import RunsCommand, flip_bit, offset_of, read, save, weights, write
from tests.support.judge import assert_same_tensors, finding, notes, problems
from tests.support.pretrained import edit

NEWEST = "run/checkpoint-4"
LOOPS = {"fit_loop": {"epoch_progress": {}}}


@pytest.fixture(autouse=True)
def _ask_transformers_here(monkeypatch, tmp_path_factory):
    """A worker takes seconds to start."""

    class Worker:
        def __init__(self, _spec):
            self.session = Session(str(tmp_path_factory.mktemp("scratch")), None)

        def ask(self, kind, **fields):
            return handler_for(kind)(self.session, **fields)

        def close(self):
            pass

    monkeypatch.setattr(restoring, "Worker", Worker)
    monkeypatch.setenv("USE_HUB_KERNELS", "0")
    restoring._asked.cache_clear()


def llama(**changes):
    sizes = {"hidden_size": 8, "intermediate_size": 12, "num_attention_heads": 2}
    sizes |= {"vocab_size": 16, "num_hidden_layers": 2} | changes
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes))


def train(model, folder, steps=4, resume=None, rows=None, **options):
    rows = rows or [{"input_ids": ids, "labels": ids} for ids in torch.randint(16, (8, 4))]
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
    assert any(ONLY_FILES in file.notes for file in report.files)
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
    assert name in finding(doctor.inspect(NEWEST, resume=True), "cannot-resume").facts.names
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
    assert finding(doctor.inspect(NEWEST), "cannot-resume").facts.kind() == "unusable-progress"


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
        assert finding(report, "truncated").part == "optimizer.pt"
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
    assert finding(report, "cannot-resume").facts.counts == {"optimizer.pt": 2}


def test_tied_weights_stacked_experts_and_adafactor_raise_no_alarm():
    sizes = {"hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 1, "vocab_size": 16}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "num_local_experts": 2}
    config = transformers.MixtralConfig(**sizes, **heads, tie_word_embeddings=True)
    train(transformers.MixtralForCausalLM(config), "run", 2, optim="adafactor")
    assert "optimizer-mismatch" not in problems(doctor.check("run", resume=True))


def test_the_weights_keep_the_rules_of_a_model_and_of_an_adapter(run):
    config = json.loads(read(f"{NEWEST}/config.json"))
    write(f"{NEWEST}/config.json", json.dumps(config | {"intermediate_size": 40}))
    assert doctor.check("run", resume=True).findings[0].facts.sizes[0][:2] == (
        "intermediate_size",
        40,
    )
    lora = peft.LoraConfig(r=2, target_modules=["q_proj"], modules_to_save=["lm_head"])
    train(peft.get_peft_model(llama(), lora), "lora", 2)
    assert not doctor.check("lora", resume=True).findings
    config = json.loads(read("lora/checkpoint-2/adapter_config.json"))
    write("lora/checkpoint-2/adapter_config.json", json.dumps(config | {"r": 8}))
    assert doctor.check("lora", resume=True).findings[0].rule == "adapter-config"


@pytest.mark.parametrize("name", ["training_args.bin", "rng_state.pth"])
@pytest.mark.parametrize("intruder", [RunsCommand(), Fraction(1, 2)], ids=["command", "class"])
def test_anything_else_in_a_side_file_is_reported(run, name, intruder):
    path = f"{NEWEST}/{name}"
    assert not doctor.inspect(path).findings
    save([torch.load(path, weights_only=False), intruder], path)
    report = doctor.inspect(NEWEST)
    assert problems(report) == ["needs-unsafe-load"]
    found, alone = (finding(own, "needs-unsafe-load") for own in (report, doctor.inspect(path)))
    assert (found.part, found.facts, found.message) == (
        name,
        alone.facts,
        f"{name}: {alone.message}",
    )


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
    assert (
        "optimizer.bin" in finding(doctor.check("state", resume=True), "cannot-resume").facts.names
    )


def test_a_lightning_run_goes_by_its_steps():
    whole = {"pytorch-lightning_version": "2.5.0", "state_dict": weights(), "loops": LOOPS}
    state = {"optimizer_states": [{"state": {}, "param_groups": []}], "lr_schedulers": []}
    save(whole | state | {"global_step": 9}, "run/best.ckpt")
    save(whole | state | {"global_step": 4}, "run/last.ckpt")
    assert doctor.inspect("run", resume=True).files[0].resume_from == "run/best.ckpt"
    save(whole | {"global_step": 9}, "run/best.ckpt")
    assert doctor.check("run").ok
    report = doctor.check("run", resume=True)
    assert "optimizer_states" in finding(report, "cannot-resume").facts.names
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


SIZES = {"hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 1}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 2, "vocab_size": 16}
PICTURES = [{"pixel_values": torch.ones(3, 8, 8), "labels": 1}] * 8


class OwnHead(transformers.LlamaForCausalLM):
    pass


class OwnForImageClassification(transformers.ViTForImageClassification):
    pass


def vit(kind=transformers.ViTForImageClassification):
    return kind(transformers.ViTConfig(**SIZES, image_size=8, patch_size=4))


def with_another_head():
    model = llama()
    model.lm_head = nn.Sequential(nn.Linear(8, 16))
    return model


def with_adapters(*names):
    lora = peft.LoraConfig(r=2, task_type="CAUSAL_LM", init_lora_weights=False)
    model = peft.get_peft_model(llama(), lora, adapter_name=names[0])
    for name in names[1:]:
        model.add_adapter(name, lora)
    return model


MODELS = {
    "tied": (lambda: llama(tie_word_embeddings=True), True),
    "a subclass": (lambda: OwnHead(llama().config), True),
    "another head": (with_another_head, True),
    "a named adapter": (lambda: with_adapters("sft"), True),
    "two adapters": (lambda: with_adapters("default", "reference"), True),
    "ViT": (vit, False),
    "ViT in a subclass": (lambda: vit(OwnForImageClassification), False),
    "Mixtral": (
        lambda: transformers.MixtralForCausalLM(transformers.MixtralConfig(**SIZES)),
        False,
    ),
    "NeoX": (lambda: transformers.GPTNeoXForCausalLM(transformers.GPTNeoXConfig(**SIZES)), False),
}


def is_restored(saved, model, rows=None):
    """The schedule has ended, so that nothing moves."""
    train(model, "again", 2, "run/checkpoint-2", rows)
    pairs = zip(saved.parameters(), model.parameters(), strict=True)
    return all(torch.equal(old, new) for old, new in pairs if old.requires_grad)


@pytest.mark.parametrize("name", MODELS)
def test_a_save_passes_just_if_the_trainer_restores_its_weights(name):
    (make, restored), rows = MODELS[name], PICTURES if "ViT" in name else None
    saved = train(make(), "run", 2, rows=rows).model
    assert is_restored(saved, make(), rows) == restored
    for report in (doctor.check("run", resume=True), doctor.inspect("run", resume=True)):
        assert problems(report) == ([] if restored else ["cannot-resume"])
    if not restored:
        assert is_restored(saved, type(saved).from_pretrained("run/checkpoint-2"), rows)


def test_a_worker_is_asked_and_runs_no_code_of_the_checkpoint(monkeypatch):
    monkeypatch.setattr(restoring, "Worker", worker.Worker)
    train(vit(), "run", rows=PICTURES)
    for folder in ("run/checkpoint-2", NEWEST):
        write(f"{folder}/theirs.py", "raise SystemExit")
        theirs = {
            "auto_map": {"AutoConfig": "theirs.Config"},
            "attn_implementation": "their/kernel",
        }
        edit(f"{folder}/config.json", **theirs)
    assert [f.severity for f in doctor.check("run", resume=True).findings] == ["error"] * 2


def test_without_transformers_a_save_does_not_pass(run, monkeypatch):
    monkeypatch.setattr(restoring, "Worker", worker.Worker)
    venv.create("bare")
    report = doctor.inspect(NEWEST, resume=True, python="bare")
    assert finding(report, "cannot-resume").facts.version == ""
    assert not report.ok


def test_a_named_adapter_is_examined_with_its_save(spec):
    train(with_adapters("sft"), "run")
    assert doctor.check("run", resume=True, model=spec(llama())).ok
    assert not doctor.check("run", model=spec(llama(hidden_size=4))).ok
    assert doctor.timeline("run").last_good == NEWEST
    for command in (doctor.diff, doctor.fix):
        with pytest.raises(doctor.DoctorError, match="sft"):
            command(NEWEST, "run/checkpoint-2" if command is doctor.diff else "out")
    write(f"{NEWEST}/sft/adapter_model.safetensors", "")
    assert doctor.inspect("run", resume=True).files[0].resume_from == "run/checkpoint-2"


@pytest.mark.parametrize("with_copy", [True, False])
def test_a_full_state_from_fsdp(run, with_copy):
    save(load_file(f"{NEWEST}/model.safetensors"), f"{NEWEST}/pytorch_model_fsdp.bin")
    os.rename(f"{NEWEST}/optimizer.pt", f"{NEWEST}/optimizer.bin")
    if not with_copy:
        os.remove(f"{NEWEST}/model.safetensors")
    assert not doctor.check(NEWEST, resume=True).findings
    os.remove(f"{NEWEST}/optimizer.bin")
    assert problems(doctor.check(NEWEST, resume=True)) == ["cannot-resume"]


@pytest.mark.filterwarnings("ignore")
def test_a_lightning_file_passes_just_if_training_goes_on():
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.batches = nn.Linear(2, 1), 0

        def training_step(self, batch, _index):
            self.batches += 1
            return self.layer(batch).sum()

        def configure_optimizers(self):
            optimizer = torch.optim.Adam(self.parameters())
            return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1)]

    def fit(path=None):
        trainer = lightning.Trainer(max_epochs=2, accelerator="cpu", barebones=True)
        trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(2, 2)), ckpt_path=path)
        return trainer

    fit().save_checkpoint("whole.ckpt")
    whole = torch.load("whole.ckpt")
    no_loops = {key: value for key, value in whole.items() if key != "loops"}
    broken = [no_loops, whole | {"optimizer_states": []}, whole | {"lr_schedulers": []}]
    for state in (whole, *broken):
        trainer = fit(save(state, "last.ckpt"))
        goes_on = (
            trainer.lightning_module.batches == 0
            and bool(trainer.optimizers[0].state)
            and trainer.lr_scheduler_configs[0].scheduler.last_epoch == 2
        )
        assert doctor.inspect("last.ckpt", resume=True).ok == goes_on == (state is whole)


def save_apart(weights_name, optimizer_name, width=4):
    model = nn.Linear(width, 3)
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(width)).sum().backward()
    optimizer.step()
    save(model.state_dict(), f"run/{weights_name}")
    save(optimizer.state_dict(), f"run/{optimizer_name}")


@pytest.mark.parametrize(
    "names",
    [
        ("4_net_G.pth", "4_optim-0.pth"),
        ("vgg16_epoch4.pt", "adam_epoch4.pt"),
        ("weights.pt", "optimizer.pt"),
        ("model.safetensors", "opt_state.pt"),
    ],
)
def test_an_optimizer_beside_its_weights_has_any_name(names):
    save_apart(*names)
    save({"epoch": 4}, "run/manifest.pt")
    assert not doctor.check("run", resume=True).findings
    assert not doctor.inspect(f"run/{names[0]}", resume=True).findings
    assert problems(doctor.inspect(f"run/{names[1]}", resume=True)) == ["cannot-resume"]
    save_apart("../other.pt", names[1], width=5)
    assert problems(doctor.check("run", resume=True)) == ["optimizer-mismatch"]


def test_an_optimizer_serves_only_the_weights_of_its_step():
    for step in (0, 4, 8):
        save_apart(f"{step}_net_G.pth", f"{step}_optim-0.pth")
        save_apart(f"{step}_net_D.pth", f"{step}_optim-1.pth", width=5)
    assert doctor.check("run", resume=True).ok
    for name in ("0_optim-0", "0_optim-1", "8_optim-0", "8_optim-1"):
        os.remove(f"run/{name}.pth")
    failed = [file.path for file in doctor.check("run", resume=True).files if problems(file)]
    assert failed == [f"run/{step}_net_{net}.pth" for step in (0, 8) for net in "DG"]
    assert doctor.inspect("run", resume=True).files[0].resume_from.startswith("run/4_net")


def test_the_last_good_checkpoint_can_be_resumed(run):
    assert doctor.timeline("run").last_good == NEWEST
    os.remove(f"{NEWEST}/scheduler.pt")
    report = doctor.timeline("run")
    assert (report.last_good, problems(report)) == ("run/checkpoint-2", ["cannot-resume"])
