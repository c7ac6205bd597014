"""A commit hook gives the verdict of each checkpoint that the commit bears on."""

import os
import subprocess

import pytest
import torch
import yaml
from torch import nn

import checkpoint_doctor as doctor
from tests.support import ROOT
from tests.support.files import save, save_sharded, transposed, weights, write
from tests.support.judge import problems
from tests.support.pretrained import edit, llama

HOOKS = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())


def git(*words):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *identity, *words], text=True).splitlines()


@pytest.fixture
def commit(cli):
    """Stage everything, and run the hook as pre-commit does. Return each checked file's rules."""
    git("init", "-q")

    def run(*options):
        git("add", "-A")
        names = git("diff", "--cached", "--name-only", "--diff-filter=ACMRT")
        result = cli(*HOOKS[0]["entry"].split()[1:], "--format", "json", *options, *names)
        git("commit", "-qm", "a")
        found = {f["path"]: [x["rule"] for x in f["findings"]] for f in result.json["files"]}
        assert result.status == any(found.values())
        return found

    return run


def test_both_hooks_run_on_every_commit():
    (same,) = {(hook["entry"], hook["always_run"], hook.get("files")) for hook in HOOKS}
    assert same[1:] == (True, None)


def test_a_commit_is_not_blamed_for_other_checkpoints(commit):
    save(transposed(), "old.pt")
    assert commit() == {"old.pt": ["non-contiguous"]}
    write("README.md", "text")
    write("data", "text")
    assert commit() == {}


def test_a_changed_config_gets_its_folders_verdict(commit):
    llama().save_pretrained("m")
    assert commit() == {"m/model.safetensors": []}
    edit("m/config.json", intermediate_size=8)
    assert commit() == {"m/model.safetensors": ["config-mismatch"]}
    for name in ("config.json", "model.safetensors"):
        assert doctor.check(f"m/{name}") == doctor.check("m")


def test_a_deleted_shard_is_missed(commit):
    save_sharded(weights())
    assert commit() == {"model": []}
    os.remove("model/model-00002-of-00003.safetensors")
    assert commit() == {"model": ["shard-index"]}


def test_changed_code_is_held_against_its_weights(commit, spec):
    save(nn.Linear(2, 3).state_dict(), "weights/a.pt")
    commit()
    write("layers.py", "width = 4")
    assert commit("--model", spec(nn.Linear(2, 4))) == {"weights/a.pt": ["shape-mismatch"]}


def test_a_changed_manifest_or_setting_is_held_against_the_weights(commit, cli):
    save({"w": torch.ones(2)}, "weights/a.pt")
    cli("manifest", "weights/a.pt", "--out", "net.json")
    commit()
    write("ckpt-doctor.toml", 'model = "net.json"')
    assert commit() == {"weights/a.pt": []}
    write("README.md", "text")
    assert commit() == {}
    edit("net.json", tensors=[{"key": "w", "dtype": "float32", "shape": [3]}])
    assert commit() == {"weights/a.pt": ["shape-mismatch"]}


def test_a_file_beside_a_trainers_weights_gets_the_folders_verdict():
    llama().save_pretrained("checkpoint-2")
    write("checkpoint-2/trainer_state.json", "{")
    save({"last_epoch": 2}, "checkpoint-2/scheduler.pt")
    assert problems(doctor.check("checkpoint-2/scheduler.pt")) == ["cannot-resume"]
