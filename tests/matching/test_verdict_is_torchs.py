"""Random models, randomly changed: we say that the load raises exactly when it does."""

import copy
from collections import OrderedDict

import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import checkpoint_doctor as doctor
from tests.support.files import save, write
from tests.support.judge import load_fails

LAYERS = {
    "linear": lambda size: nn.Linear(3, size),
    "bare": lambda size: nn.Linear(size, 3, bias=False),
    "conv": lambda size: nn.Conv1d(3, 2, size),
    "batch": nn.BatchNorm1d,
    "layer": nn.LayerNorm,
    "embedding": lambda size: nn.Embedding(size, 3),
    "normed": lambda size: nn.utils.parametrizations.weight_norm(nn.Linear(3, size)),
    "old normed": lambda size: nn.utils.weight_norm(nn.Linear(3, size)),
}
# These load without an exception, and are wrong.
SILENT = ("lossy-cast", "tie-conflict")
names = st.sampled_from(["fc", "fc2", "model", "module", "norm", "0", "1"])
layers = st.tuples(st.sampled_from(list(LAYERS)), st.integers(1, 3))
plans = st.dictionaries(
    names, layers | st.dictionaries(names, layers, min_size=1, max_size=2), min_size=1, max_size=3
)


def build(plan):
    if isinstance(plan, tuple):
        return LAYERS[plan[0]](plan[1])
    return nn.ModuleDict({name: build(part) for name, part in plan.items()})


def changed_plan(plan, draw):
    plan, name = copy.deepcopy(plan), draw(st.sampled_from(list(plan)))
    change = draw(st.sampled_from(["nothing", "nothing", "wrap", "rename", "resize", "add"]))
    if change == "wrap":
        return {draw(st.sampled_from(["module", "_orig_mod", "model"])): plan}
    if change == "rename":
        plan[draw(names)] = plan.pop(name)
    elif change != "nothing":
        plan[name if change == "resize" else draw(names)] = draw(layers)
    return plan


def tie_some(model):
    first = {}
    for module in model.modules():
        if isinstance(module._parameters.get("weight"), nn.Parameter):
            module.weight = first.setdefault(module.weight.shape, module.weight)
    return model


def changed_state(state, draw):
    key = draw(st.sampled_from(list(state)))
    change = draw(st.sampled_from(["nothing", "nothing", "cast", "drop", "unsqueeze", "plain"]))
    if change == "cast":
        state[key] = state[key].to(draw(st.sampled_from([torch.half, torch.int32])))
    elif change == "drop":
        del state[key]
    elif change == "unsqueeze":
        state[key] = state[key][None]
    return OrderedDict(state) if change == "plain" else state


def says_it_raises(report):
    return any(f.severity == "error" and f.rule not in SILENT for f in report.findings)


@settings(max_examples=max(300, settings().max_examples))
@given(plan=plans, data=st.data(), ties=st.tuples(st.booleans(), st.booleans()))
def test_our_verdict_is_torchs(cli, spec, plan, data, ties):
    pair = [build(changed_plan(plan, data.draw)) for _ in ties]
    saved, model = (tie_some(m) if tie else m for m, tie in zip(pair, ties, strict=True))
    save(changed_state(saved.state_dict(), data.draw))
    write("net.json", cli("manifest", "--model", spec(model), "--out", "-").out)
    options = {"ignore": "all-zero", "force": True}

    live, stored = (
        doctor.inspect("in.pt", model=m, ignore="all-zero") for m in (spec(model), "net.json")
    )
    safely = doctor.fix("in.pt", "safe.pt", model=spec(model), **options)
    by_force = doctor.fix("in.pt", "unsafe.pt", model=spec(model), unsafe=True, **options)

    assert says_it_raises(live) == load_fails(model, torch.load("in.pt"))
    assert says_it_raises(stored) == says_it_raises(live)
    assert says_it_raises(safely) == load_fails(model, torch.load("safe.pt"))
    assert says_it_raises(by_force) == load_fails(model, torch.load("unsafe.pt"))
