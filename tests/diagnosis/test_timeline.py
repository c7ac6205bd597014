"""`timeline`, on real little training runs."""

import json
import math
import os
import tracemalloc

import jsonschema
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn, optim
from torch.optim import lr_scheduler as schedules

import checkpoint_doctor as doctor
from checkpoint_doctor.diagnosis.series import records
from checkpoint_doctor.report import history
from tests.support import ROOT
from tests.support.files import read, save, write
from tests.support.judge import finding, problems
from tests.support.runs import Net, Run, jump


def names(report):
    return [os.path.basename(file.path) for file in report.files]


def warm_up(optimizer):
    parts = schedules.LinearLR(optimizer, 1e-4, 1, 40), schedules.CosineAnnealingLR(optimizer, 20)
    return schedules.SequentialLR(optimizer, list(parts), [40])


NORMAL = {
    "frozen and zero layers": lambda: Run(Net(zero=True, frozen=True), schedule=warm_up),
    "sgd from zero": lambda: Run(Net(zero=True), lambda p: optim.SGD(p, 0.03, 0.9), warm_up),
    "decay to nothing": lambda: Run(schedule=lambda o: schedules.StepLR(o, 8, 0.1)),
    "warm restarts": lambda: Run(schedule=lambda o: schedules.CosineAnnealingWarmRestarts(o, 25)),
    "bfloat16": lambda: Run(Net().bfloat16(), lambda p: optim.Adam(p, 4e-3), warm_up),
    "coupled decay": lambda: Run(optimizer=lambda p: optim.Adam(p, 1e-2, weight_decay=0.1)),
}


@pytest.mark.parametrize("name", NORMAL)
def test_a_normal_run_is_healthy(name):
    run = NORMAL[name]()
    save({"model": run.model.state_dict(), "step": 0, "loss": math.inf}, "run/step0.pt")
    report = doctor.timeline(run.train(steps=60, every=6))
    assert (report.findings, report.last_good) == ((), "run/step60.pt")


def swamp(size):
    return lambda run: run.model.outer.weight.grad.fill_(size)


def freeze(run):
    run.model.inner.weight.requires_grad_(False).grad = None


def renew(run):
    run.optimizer = run.new_optimizer()
    run.scheduler.optimizer = run.optimizer


def reschedule(run):
    run.scheduler = schedules.StepLR(run.optimizer, 100)


INNER, OUTER = "inner.weight", (("outer.weight",),)
FAULTS = {
    "jump": (jump, "norm-jump", lambda f: f.layer == INNER and f.new_norm > f.old_norm),
    "small jump": (
        lambda r: r.model.inner.weight.data.mul_(20),
        "norm-jump",
        lambda f: f.layer == INNER and f.new_norm > 8 * f.old_norm,
    ),
    "collapse": (
        lambda r: r.model.inner.weight.data.mul_(0.001),
        "norm-jump",
        lambda f: f.layer == INNER and f.new_norm < f.old_norm,
    ),
    "nan": (swamp(math.nan), "non-finite", lambda f: f.nans > 0),
    "infinite moment": (swamp(1e25), "non-finite", lambda f: f.owners == OUTER),
    "huge moment": (swamp(1e12), "stalled-layer", lambda f: f.owners == OUTER),
    "frozen late": (freeze, "stalled-layer", lambda f: INNER in f.layers),
    "new optimizer": (
        renew,
        "state-reset",
        lambda f: (f.counter, f.old_count) == ("optimizer", 30),
    ),
    "new schedule": (
        reschedule,
        "state-reset",
        lambda f: (f.counter, f.old_count) == ("scheduler", 30),
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_where_it_begins(name):
    fault, rule, holds = FAULTS[name]
    slow = Run(optimizer=lambda p: optim.AdamW(p, 1e-3), schedule=lambda o: schedules.StepLR(o, 99))
    report = doctor.timeline(slow.train({31: fault}, steps=50))
    assert report.last_good == "run/step30.pt" and not report.ok
    assert holds(finding(report.files[3], rule).facts)


def test_all_that_follows_a_jump_is_marked():
    report = doctor.timeline(Run().train({25: jump}, steps=40))
    assert history.spoiled_points(report) == [False, False, True, True]


def test_a_layer_that_only_decays_has_stalled():
    def detach(run):
        run.model.inner.weight.grad.zero_()
        run.optimizer.state[run.model.inner.weight]["exp_avg"].zero_()

    report = doctor.timeline(Run().train(dict.fromkeys(range(31, 51), detach), steps=50))
    assert finding(report, "stalled-layer").keys == ("model/inner.weight",)
    ignored = doctor.timeline("run", ignore="stalled-layer")
    assert (report.last_good, ignored.last_good) == ("run/step30.pt", "run/step50.pt")


@pytest.mark.parametrize("factor", [3, 100])
def test_a_runaway_is_followed_back_to_its_start(factor):
    weight = torch.randn(8, 8) / 10
    for step in range(14):
        weight = (weight + torch.randn(8, 8) / 100) * (factor if step > 3 else 1)
        save({"fc.weight": weight}, f"run/epoch{step}.pt")
    assert doctor.timeline("run").last_good == "run/epoch3.pt"


@pytest.mark.parametrize(
    ("losses", "last_good"), [([2, 1, 7e14, math.nan], 1), ([2, 1, 1e9, 1], 3), ([0, 5, 4, 3], 3)]
)
def test_the_stored_loss(losses, last_good):
    for step, loss in enumerate(losses):
        save({"net": {"w": torch.ones(2, 2)}, "iter": step, "loss": np.float64(loss)}, f"{step}.pt")
    assert doctor.timeline(".").last_good.endswith(f"{last_good}.pt")


def test_damage_spoils_one_checkpoint_and_keeps_its_place(cli):
    Run().train(steps=50)
    for step in (20, 50):
        write(f"run/step{step}.pt", read(f"run/step{step}.pt")[:2000])
    report = doctor.timeline("run")
    assert (report.steps, report.last_good) == ((10, 20, 30, 40, 50), "run/step40.pt")
    assert [bool(file.findings) for file in report.files] == [False, True, False, False, True]
    assert cli("timeline", "run").out.split()[-1] == "run/step40.pt"


def test_the_numbers_are_torchs(cli):
    Run(schedule=warm_up).train(steps=30)
    states = [torch.load(f"run/step{step}.pt") for step in (10, 20, 30)]
    document = cli("timeline", "run", "--format", "json").json
    jsonschema.validate(document, json.loads((ROOT / "docs/report.schema.json").read_text()))
    run = document["run"]
    assert run["losses"] == [state["loss"] for state in states]
    assert run["learning_rates"] == [s["optimizer"]["param_groups"][0]["lr"] for s in states]
    assert len(run["layers"]) == 10
    for layer in run["layers"]:
        a, b, c = (state["model"][layer["name"]].double() for state in states)
        assert layer["norms"] == pytest.approx([float(t.norm()) for t in (a, b, c)])
        assert layer["distances"] == pytest.approx([None, float(b.dist(a)), float(c.dist(b))])


ORDERS = {
    "stored step": {"z.pt": {"step": 1}, "best.pt": {"step": 5}, "a9.pt": {"step": 30}},
    "a tensor": {
        "b.pt": {"global_step": torch.tensor(1)},
        "a.pt": {"global_step": torch.tensor(2)},
    },
    "a setting is no count": {
        "b.pt": {"args": {"steps": 9}, "meta": {"epoch": 1}},
        "a.pt": {"args": {"steps": 9}, "meta": {"epoch": 2}},
    },
    "steps within epochs": {
        "c.pt": {"epoch": 0, "step": 5},
        "b.pt": {"epoch": 0, "step": 9},
        "a.pt": {"epoch": 1, "step": 5},
    },
    "numbers in names": {"e2.pt": {}, "e10.pt": {}, "e100.pt": {}, "a_last.pt": {}},
}


@pytest.mark.parametrize("name", ORDERS)
def test_the_order(name):
    for file, entries in ORDERS[name].items():
        save({"model": {"w": torch.ones(2, 2)}, **entries}, f"my rün/{file}")
    assert names(doctor.timeline("my rün")) == list(ORDERS[name])


def test_what_has_no_place_is_said_and_two_runs_are_refused(cli):
    for folder in ("all/a", "all/b"):
        Run().train(steps=20, name=folder + "/step{}.pt")
    assert "two runs" in cli("timeline", "all").said
    save(Net().state_dict(), "all/a/best.pt")
    assert "their place in the run: all/a/best.pt" in cli("timeline", "all/a").said
    os.mkdir("empty")
    assert cli("timeline", "empty").status == 2


@pytest.mark.parametrize("layout", ["run/{}_{step}.pt", "run/{step}/{}.pt"])
def test_state_in_files_of_its_own(layout):
    Run(schedule=warm_up).train({31: renew}, steps=50, name="whole/{}.pt")
    for step in range(10, 51, 10):
        for name in ("model", "optimizer", "scheduler"):
            save(torch.load(f"whole/{step}.pt")[name], layout.format(name, step=step))
    report = doctor.timeline("run")
    assert report.steps == (10, 20, 30, 40, 50) and all(report.learning_rates)
    assert problems(report) == ["state-reset"] and report.last_good == report.files[2].path


def test_a_trainers_folders(cli):
    transformers = pytest.importorskip("transformers")

    class Swamp(transformers.TrainerCallback):
        def on_pre_optimizer_step(self, args, state, control, model, **_):
            if state.global_step == 13:
                model.model.layers[0].self_attn.v_proj.weight.grad.fill_(1e25)

    sizes = {"hidden_size": 8, "intermediate_size": 12, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=20, num_hidden_layers=2, **sizes)
    arguments = transformers.TrainingArguments(
        "run", max_steps=20, save_steps=4, logging_steps=4, warmup_steps=8, learning_rate=1e-2,
        weight_decay=0.1, report_to=[], disable_tqdm=True, use_cpu=True,
    )  # fmt: skip
    data = [{"input_ids": ids, "labels": ids} for ids in torch.randint(20, (16, 6))]
    model = transformers.LlamaForCausalLM(config)
    transformers.Trainer(model, arguments, train_dataset=data, callbacks=[Swamp()]).train()
    report = doctor.timeline("run")
    assert names(report) == [f"checkpoint-{step}" for step in report.steps]
    assert report.last_good == "run/checkpoint-12" and all(report.losses)
    (found,) = report.files[3].findings
    assert set(found.facts.owners) == {("model.layers.0.self_attn.v_proj.weight",)}
    write("run/checkpoint-12/optimizer.pt", read("run/checkpoint-12/optimizer.pt")[:900])
    assert doctor.timeline("run").last_good == "run/checkpoint-8"


def test_memory_does_not_grow_with_the_weights():
    for step in range(3):
        save({"w": torch.full((2048, 4096), 1.0 + step / 100), "step": step}, f"run/{step}.pt")
    doctor.timeline("run/0.pt")
    tracemalloc.start()
    report = doctor.timeline("run", jobs=1)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report.ok and peak_bytes < 16 << 20


ODD = st.sampled_from([0.0, 1e-300, 1e-30, 1.0, -3.0, 1e30, 1e300, math.inf, math.nan])


@given(st.lists(st.tuples(ODD, ODD, st.sampled_from([(), (2,), (2, 2)])), min_size=1, max_size=5))
def test_any_numbers_end_in_a_report(cli, run):
    paths = []
    for at, (value, record, shape) in enumerate(run):
        model = {"fc.weight": torch.full(shape, value, dtype=torch.float64), "b": torch.randn(2, 2)}
        state = {"model": model, "loss": record, "lr": value, "step": record}
        paths.append(save(state, f"{at}.pt"))
    for name in ("text", "json", "html"):
        assert cli("timeline", *paths, "--format", name).status < 2


@pytest.mark.parametrize("table", [records.STEPS, records.EPOCHS, records.LOSSES, records.RATES])
def test_each_known_name_matches_its_example(table):
    assert [table.row_for(row.example) for row in table] == list(table)


def test_one_file_with_huge_weights():
    layer, x = nn.Linear(4, 4), torch.ones(4)
    layer.weight.data.fill_(1e18)
    assert layer(layer(x)).square().isinf().all()
    state = layer.state_dict() | {"mask": torch.full((4, 4), torch.finfo().min)}
    assert finding(doctor.inspect(save(state)), "huge-weights").keys == ("weight",)
    layer.weight.data.fill_(1e6)
    assert not problems(doctor.inspect(save(state)))


def test_one_file_with_an_infinite_second_moment():
    run = Run()
    run.train({5: swamp(1e25)}, steps=10)
    assert run.model(torch.randn(4, 8)).isfinite().all()
    facts = finding(doctor.inspect("run/step10.pt"), "non-finite").facts
    assert (facts.holder, facts.nans) == ("second-moments", 0) and "outer.weight" in facts.owners[0]


@pytest.mark.parametrize("change", ["shape", "gone", "buffer"])
def test_a_run_is_healthy_only_while_its_layers_stay(change):
    def keep(state):
        model = dict(state["model"], queue=torch.ones(state["step"], 7))
        if state["step"] > 20 and change == "shape":
            model["head.weight"] = torch.randn(2, 16)
        if state["step"] > 20 and change == "gone":
            del model["head.weight"]
        return {"model": model, "step": state["step"]}

    report = doctor.timeline(Run().train(steps=40, keep=keep))
    expected = (
        ([], "run/step40.pt") if change == "buffer" else (["changed-layers"], "run/step20.pt")
    )
    assert (problems(report), report.last_good) == expected


@pytest.mark.parametrize(
    ("with_optimizer", "last_good", "is_healthy"),
    [((), 60, True), ((50, 60), 60, True), ((10, 30, 50), 50, True), (range(51), 50, False)],
    ids=["never", "pruned", "every other time", "all but the last"],
)
def test_the_last_good_checkpoint_has_its_optimizer(with_optimizer, last_good, is_healthy):
    def keep(state):
        return state if state["step"] in with_optimizer else state | {"optimizer": None}

    report = doctor.timeline(Run().train(steps=60, keep=keep))
    assert (report.last_good, report.ok) == (f"run/step{last_good}.pt", is_healthy)


def test_a_layers_norm_leaves_out_its_running_statistics():
    run = Run()
    report = doctor.timeline(run.train(steps=20))
    (row,) = [row for row in history.rows(report, 5) if row.name.startswith("norm")]
    learnt = torch.cat([run.model.norm.weight, run.model.norm.bias])
    assert row.norms[-1] == pytest.approx(learnt.norm().item())
