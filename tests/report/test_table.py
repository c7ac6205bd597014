import torch
from torch import nn

from tests.support.files import save


def test_5000_tensors_fit_a_screen_and_the_faulty_one_shows(cli):
    state = {f"part{number}x.weight": torch.ones(2, 2) for number in range(5000)}
    state["part4321x.weight"] = torch.ones(2, 2).t()
    lines = cli("inspect", save(state)).out.splitlines()
    assert len(lines) < 60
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
