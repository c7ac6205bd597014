import numpy as np
import pytest
import torch
from omegaconf import OmegaConf
from torch import nn

from tests.support.files import save


def test_5000_tensors_fit_a_screen_and_the_faulty_one_shows(cli):
    state = {f"part{number}x.weight": torch.ones(2, 2) for number in range(5000)}
    state["part4321x.weight"] = torch.ones(2, 2).t()
    lines = cli("inspect", save(state)).out.splitlines()
    assert len(lines) < 35
    assert [line.split()[1] for line in lines if line.startswith("!")] == ["part4321x.weight"]
    assert len(cli("inspect", "in.pt", "--all").out.splitlines()) > 5000


def test_a_fault_on_every_key_hides_no_other(cli, spec):
    model = nn.ModuleDict({f"part{number}x": nn.Conv2d(100, 2, 11) for number in range(60)})
    state = nn.DataParallel(model).state_dict()
    state["module.part59x.weight"] = state["module.part59x.weight"].transpose(2, 3)
    out = cli("inspect", save({"model": state, "loss": torch.ones(())}), "--model", spec(model)).out
    assert "\n! model/module.part59x.weight" in out
    assert "(absent)" not in out
    assert all(len(line) <= 80 or line.startswith("Next: ") for line in out.splitlines())


def test_entries_under_a_long_key_are_told_apart(cli):
    callbacks = {
        f"ModelCheckpoint{dict.fromkeys(range(30))}": {"best_score": 0.25, "kept": torch.ones(())}
    }
    out = cli("inspect", save({"state_dict": {"w": torch.ones(2)}, "callbacks": callbacks})).out
    assert "best_score: 0.25" in " ".join(out.split())


def table_of(out):
    return next(b for b in out.split("\n\n") if "contig" in b.split()).splitlines()


def test_optimizer_state_takes_one_line_and_its_faults_a_few(cli):
    model = nn.ModuleDict({f"part{n}x": nn.Linear(2, n + 2, bias=False) for n in range(10)})
    optimizer = torch.optim.Adam(model.parameters())
    sum(weight.sum() for weight in model.parameters()).backward()
    optimizer.step()
    state = {"optimizer": optimizer.state_dict(), "model": model.state_dict()}
    table = table_of(cli("inspect", save(state)).out)
    assert (len(table), "30 tensors of optimizer state" in table[-1]) == (12, True)
    assert len(table_of(cli("inspect", "in.pt", "--all").out)) == 41
    for entry in optimizer.state.values():
        entry["exp_avg"].fill_(torch.nan)
    table = table_of(cli("inspect", save(state)).out)
    assert (len(table), sum(row.startswith("! optimizer/") for row in table)) == (16, 4)


@pytest.mark.parametrize("with_model", [False, True])
def test_long_keys_take_one_line_each(cli, spec, with_model):
    model = nn.ModuleDict({f"projection_{n}x": nn.Linear(3, n + 2) for n in range(10)})
    for name in ("cross_attention", "transformer_block", "input_blocks", "diffusion_model"):
        model = nn.ModuleDict({name: model})
    options = ["--model", spec(model)] * with_model
    table = table_of(cli("inspect", save({"state_dict": model.state_dict()}), *options).out)
    assert len(table) <= 23
    assert max(map(len, table)) <= 80
    assert all(any(f"_{n}x.weight " in row for row in table) for n in range(10))


def test_keys_that_differ_only_in_the_middle_stay_apart(cli):
    keys = [f"{'a' * 30}{middle}{'z' * 40}" for middle in "xy"]
    out = cli("inspect", save(dict.fromkeys(keys, torch.ones(2)))).out
    assert all(key in out for key in keys)


def test_objects_are_shown_by_their_values(cli):
    config = OmegaConf.create({"model": {"encoder": {"depth": 12, "sizes": [3, 4]}}, "lr": 0.1})
    value = {"hyper_parameters": {"cfg": config}, "best": np.float32(0.5), "mean": np.ones((2, 3))}
    said = cli("inspect", save(value)).said
    assert "{cfg={model={encoder={depth=12, sizes=[3, 4]}}, lr=0.1}}" in said
    assert "best: 0.5 mean: <numpy.ndarray float64 [2, 3]>" in said


def test_a_legacy_module_shows_its_class(cli):
    extras = cli("inspect", save(nn.Linear(2, 2), legacy=True), "--format", "json").json
    assert extras["files"][0]["extras"] == {"": "torch.nn.modules.linear.Linear"}


def test_a_diff_of_names_alone_has_no_table_of_values(cli):
    weight = torch.randn(2)
    before = save({"fc.w": weight}, "a.pt")
    assert "cosine" not in cli("diff", before, save({"head.w": weight})).out
    assert "cosine" in cli("diff", before, save({"fc.w": weight + 1})).out
