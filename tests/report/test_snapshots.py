"""Every output format, as it is. After a change that is meant: pytest --snapshot-update."""

import json
import shlex
import shutil
from collections import OrderedDict

import jsonschema
import pytest
import torch

from checkpoint_doctor import __version__
from fixtures import models
from tests.support import FIXTURES, ROOT
from tests.support.files import read, save, save_from_gpu, write


def ramp(*shape):
    """Values that are the same on every machine."""
    return (torch.arange(torch.Size(shape).numel()) % 7 - 2.0).view(shape)


@pytest.fixture(autouse=True)
def _inputs(_empty_folder, cli, spec):
    shutil.copytree(FIXTURES, ".", dirs_exist_ok=True)
    for name in ("Regressor", "Cnn", "Transformer"):
        cli("manifest", "--model", spec(getattr(models, name)()), "--out", f"{name}.json")
    layers = OrderedDict((f"layers.{n}.q.weight", ramp(8, 8)) for n in range(32))
    save(layers, "before.pt")
    layers["layers.7.q.weight"] = (ramp(8, 8) * 1.5).t()
    layers["head.weight"] = layers.pop("layers.31.q.weight")
    long_name = "Checkpoint{'monitor': 'val_loss', 'mode': 'min', 'every_n_train_steps': 0}"
    trainer = {"epoch": 3, "state_dict": layers, "callbacks": {long_name: {"best": ramp(1)}}}
    save_from_gpu(trainer, "after.ckpt")
    write("gate/cut.pt", read("before.pt")[:-3000])
    shutil.copy("broken/permuted.pt", "gate")
    shutil.copy("healthy/transformer.safetensors", "gate")


COMMANDS = [
    "inspect after.ckpt",
    "inspect healthy/transformer.pt --model Transformer.json --fast",
    "inspect broken/stale_kernel.pt --model Cnn.json",
    "inspect before.pt --stats --only layers.1.*",
    "fix --in broken/regressor.pt --out o.pt --model Regressor.json",
    "fix --in after.ckpt --dry-run --extract --dtype bfloat16",
    "fix --in gate/cut.pt --out o.pt --salvage",
    "diff before.pt after.ckpt",
    "check gate",
]
JSON_COMMANDS = [
    "inspect before.pt --stats --only layers.1.*",
    "inspect healthy/transformer.safetensors --model Transformer.json --only [he]*[ad].weight",
    "fix --in broken/bias.pt --out o.pt --model Regressor.json",
    "diff before.pt after.ckpt --only *7.q.weight --only head.* --only *31*",
    "check gate",
]


@pytest.mark.parametrize(
    "command", [*COMMANDS, "explain expanded", "manifest broken/bias.pt --out -"]
)
def test_text(cli, snapshot, command):
    out = cli(*command.split()).out
    assert out == snapshot
    if not command.startswith("manifest"):
        assert all(len(line) <= 80 or line.startswith("Next: ") for line in out.splitlines())


@pytest.mark.parametrize("name", ["sarif", "github", "junit", "markdown"])
def test_formats_for_ci(cli, snapshot, name):
    result = cli("check", "gate", "--format", name)
    assert result.status == 1
    assert result.out.replace(__version__, "VERSION") == snapshot


@pytest.mark.parametrize("command", JSON_COMMANDS)
def test_json_is_what_the_published_schema_says(cli, snapshot, command):
    def closed(part):
        # Readers are told to expect new fields, but we must have described each one.
        return (
            part | {"additionalProperties": False} if {"type", "properties"} <= set(part) else part
        )

    schema = json.loads((ROOT / "docs/report.schema.json").read_text(), object_hook=closed)
    result = cli(*command.split(), "--format", "json")
    jsonschema.validate(result.json, schema)
    assert result.out == snapshot


def test_a_cut_download_is_not_sent_to_be_salvaged(cli):
    out = cli("inspect", "gate/cut.pt").out
    assert ("Next:" in out, "--salvage" in out) == (False, True)


@pytest.mark.parametrize(
    "command", ["broken/regressor.pt --model Regressor.json", "broken/permuted.pt"]
)
def test_the_next_command_does_the_job(cli, command):
    words = shlex.split(cli("inspect", *command.split()).out.rpartition("Next: ckpt-doctor")[2])
    assert cli(*words).status == 0
    assert torch.load("fixed.pt")
