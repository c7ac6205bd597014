"""Every row of the tables of names does what it is there for."""

import pytest
import torch
from torch import nn

import checkpoint_doctor as doctor
from checkpoint_doctor.core.keys import MODULE_STATE
from checkpoint_doctor.core.loaders import FROM_PRETRAINED
from checkpoint_doctor.matching import known_names as names
from tests.support.files import save, write
from tests.support.judge import finding


def rows(table):
    return pytest.mark.parametrize("row", list(table), ids=lambda row: row.example)


def cause_of_other_rows(cli, key):
    def state(count):
        return {
            "a.weight": torch.ones(2, 2),
            key: torch.ones(count, 4),
            "z.weight": torch.ones(2, 2),
        }

    write("model.json", cli("manifest", save(state(6)), "--out", "-").out)
    return finding(doctor.inspect(save(state(5)), model="model.json"), "shape-mismatch").message


@pytest.mark.parametrize(("segment", "wrapper"), names.WRAPPERS.items())
def test_a_wrapper_is_named(spec, segment, wrapper):
    save(nn.ModuleDict({segment: nn.Linear(2, 2)}).state_dict())
    report = doctor.inspect("in.pt", model=spec(nn.Linear(2, 2)))
    assert wrapper in finding(report, "renamed-keys").message


@pytest.mark.parametrize("entry", names.WEIGHT_ENTRIES)
def test_a_usual_entry_is_preferred(spec, entry):
    save({name: nn.Linear(2, 2).state_dict() for name in ("other", entry)})
    report = doctor.inspect("in.pt", model=spec(nn.Linear(2, 2)))
    assert f"under `{entry}`" in finding(report, "nested-weights").message


@rows(names.POSITION_TABLES)
def test_a_table_of_positions(cli, row):
    assert "number of positions went from 5 to 6" in cause_of_other_rows(cli, row.example)


@rows(names.HEADS)
def test_a_head(cli, row):
    assert "number of classes" in cause_of_other_rows(cli, f"{row.example}.weight")


@rows(names.EMBEDDINGS)
def test_an_embedding(cli, row):
    assert "vocabulary size" in cause_of_other_rows(cli, row.example)


@rows(MODULE_STATE)
def test_a_modules_state_is_extracted_with_its_tensors(row):
    save({"model": {"fc.weight": torch.ones(2), row.example: "kept", "epoch": 3}})
    doctor.fix("in.pt", "out.pt", extract=True)
    assert list(torch.load("out.pt")) == ["fc.weight", row.example]


@pytest.mark.parametrize(("name", "reason"), FROM_PRETRAINED.optional)
def test_a_key_that_only_from_pretrained_can_do_without(cli, name, reason):
    manifest = cli("manifest", save({"w": torch.ones(2), name: torch.ones(3)}), "--out", "-").out
    save({"w": torch.ones(2)})
    assert not doctor.inspect("in.pt", model=write("plain.json", manifest)).ok
    write("hub.json", manifest.replace("load_state_dict", FROM_PRETRAINED.name))
    (found,) = doctor.inspect("in.pt", model="hub.json").findings
    assert (found.severity, found.message) == ("info", reason)
