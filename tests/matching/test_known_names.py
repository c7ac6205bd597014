"""Every row of the tables of names does what it is there for."""

import pytest
import torch
from torch import nn

import checkpoint_doctor as doctor
from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.core.dtypes import DTYPES
from checkpoint_doctor.core.keys import MODULE_STATE
from checkpoint_doctor.core.loaders import FROM_PRETRAINED
from checkpoint_doctor.core.model import Described, ModelIndex, ModelTensor
from checkpoint_doctor.files.locate import locate_existing
from checkpoint_doctor.matching import known_names as names
from checkpoint_doctor.matching.fit import fit_weights
from checkpoint_doctor.matching.weights import locate_weights
from tests.support.files import save, write
from tests.support.judge import finding


def rows(table):
    return pytest.mark.parametrize("row", list(table), ids=lambda row: row.example)


def difference_in_rows(key):
    """The model's classes say nothing, as in a manifest that was made from a checkpoint."""

    def state(count):
        shapes = {"a.weight": (2, 2), key: (count, 4), "z.weight": (2, 2)}
        return {name: torch.ones(shape) for name, shape in shapes.items()}

    places = {
        name: ModelTensor(name, DTYPES["float32"], tuple(t.shape), t.stride(), parameter=True)
        for name, t in state(6).items()
    }
    model = Described(ModelIndex("", places), has_values=True)
    with locate_existing(save(state(5))) as place:
        weights = locate_weights(open_checkpoint(place), None, None)
    (claim,) = fit_weights(weights, model, None).claims
    return claim.facts.difference


@pytest.mark.parametrize("segment", names.WRAPPERS)
def test_a_wrapper_is_named(spec, segment):
    save(nn.ModuleDict({segment: nn.Linear(2, 2)}).state_dict())
    report = doctor.inspect("in.pt", model=spec(nn.Linear(2, 2)))
    assert finding(report, "renamed-keys").facts.only_in_file == (segment,)


@pytest.mark.parametrize("entry", names.WEIGHT_ENTRIES)
def test_a_usual_entry_is_preferred(spec, entry):
    save({name: nn.Linear(2, 2).state_dict() for name in ("other", entry)})
    report = doctor.inspect("in.pt", model=spec(nn.Linear(2, 2)))
    assert finding(report, "nested-weights").facts.path == entry


@pytest.mark.parametrize(
    "key",
    [row.example for row in (*names.POSITION_TABLES, *names.EMBEDDINGS)]
    + [f"{row.example}.weight" for row in names.HEADS],
)
def test_a_table_or_a_head_keeps_its_rows(key):
    assert difference_in_rows(key) == "rows"


def test_another_layer_does_not_keep_its_rows():
    assert difference_in_rows("inner.weight") == "sizes"


@rows(MODULE_STATE)
def test_a_modules_state_is_extracted_with_its_tensors(row):
    save({"model": {"fc.weight": torch.ones(2), row.example: "kept", "epoch": 3}})
    doctor.fix("in.pt", "out.pt", extract=True)
    assert list(torch.load("out.pt")) == ["fc.weight", row.example]


@pytest.mark.parametrize("name", dict(FROM_PRETRAINED.optional))
def test_a_key_that_only_from_pretrained_can_do_without(cli, name):
    manifest = cli("manifest", save({"w": torch.ones(2), name: torch.ones(3)}), "--out", "-").out
    save({"w": torch.ones(2)})
    assert not doctor.inspect("in.pt", model=write("plain.json", manifest)).ok
    write("hub.json", manifest.replace("load_state_dict", FROM_PRETRAINED.name))
    (found,) = doctor.inspect("in.pt", model="hub.json").findings
    assert (found.severity, found.facts.names) == ("info", (name,))
