"""A dry run ends as the real run does, and a loss is called one."""

import contextlib
import dataclasses
import os
import shutil

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import checkpoint_doctor as doctor
from checkpoint_doctor.core.patterns import families
from tests.support.faults import faulty_checkpoints
from tests.support.files import listing, save, write
from tests.support.judge import problems

OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "unsafe": st.booleans(),
        "extract": st.booleans(),
        "salvage": st.booleans(),
        "dtype": st.sampled_from(["float16", "bfloat16", "float8_e4m3fn"]),
        "drop": st.sampled_from(["*.bias", "epoch"]),
        "max_shard_size": st.just(500),
        "fail_on": st.sampled_from(["info", "never"]),
    },
)


def ending(*arguments, **options):
    try:
        report = doctor.fix(*arguments, **options)
    except doctor.DoctorError as error:
        return 2, str(error)
    return report.exit_status, dataclasses.replace(report.files[0], output=None)


@given(case=faulty_checkpoints(), options=OPTIONS, with_model=st.booleans(), data=st.data())
def test_a_dry_run_equals_the_real_run(spec, case, options, with_model, data):
    shutil.rmtree("work", ignore_errors=True)
    os.mkdir("work")
    with contextlib.chdir("work"):
        path, model = case()
        out = data.draw(st.sampled_from(["out", "out.pt", "out.safetensors", "out.npz", path]))
        options |= {"model": spec(model) if with_model else None}
        before = listing()
        dry = ending(path, out, dry_run=True, **options)
        assert listing() == before
        assert dry == ending(path, out, **options)


def test_a_dry_run_foresees_an_overflow_and_other_hashes(cli):
    save({"w": torch.tensor([1.1, 1e6])})
    assert problems(doctor.fix("in.pt", dry_run=True, dtype="half", unsafe=True)) == ["non-finite"]
    cli("manifest", "in.pt", "--hashes", "--out", "m.json")
    assert problems(doctor.fix("in.pt", dry_run=True, dtype="bf16", model="m.json")) == [
        "hash-mismatch"
    ]


def test_a_dry_run_minds_the_destination_that_it_is_given():
    with pytest.raises(doctor.DoctorError, match="exists already"):
        doctor.fix(save({"w": torch.ones(1)}), write("out.pt", "mine"), dry_run=True)


def test_a_cast_reaches_restored_ties_and_filled_tensors(spec):
    model = nn.ModuleDict({"enc": nn.Linear(4, 3), "dec": nn.Linear(3, 4, bias=False)})
    model.dec.weight = nn.Parameter(model.enc.weight.t())
    weight = torch.randn(3, 4)
    report = doctor.fix(
        save({"enc.weight": weight}), "out.pt", model=spec(model), dtype="half", unsafe=True
    )
    out = torch.load("out.pt")
    assert not problems(report)
    assert [tensor.dtype for tensor in out.values()] == [torch.float16] * 3
    assert torch.equal(out["dec.weight"], weight.half().t())


@pytest.mark.parametrize(
    ("state", "verdict", "share"),
    [
        ({"a.weight": (9, 10)}, "It loads, with 10% untrained: wrote", 0.1),
        (
            {"a.weight": (9, 10), "b.weight": (2, 5), "c": (3,)},
            "0% untrained and 1 tensor dropped",
            0,
        ),
        ({"x.weight": (9, 10), "b.weight": (2, 5)}, "It loads, with a guess that nothing", 0),
    ],
)
def test_a_loss_or_a_guess_is_not_called_fixed(cli, spec, state, verdict, share):
    model = nn.ModuleDict({"a": nn.Linear(10, 9, bias=False), "b": nn.Linear(5, 2, bias=False)})
    save({key: torch.randn(shape) for key, shape in state.items()})
    words = ("fix", "--in", "in.pt", "--model", spec(model), "--unsafe")
    result = cli(*words, "--out", "out.pt")
    assert (result.status, verdict in result.said, "Fixed" in result.said) == (0, True, False)
    model.load_state_dict(torch.load("out.pt"))
    assert cli(*words, "--dry-run", "--format", "json").json["files"][0]["untrained_share"] == share


def test_every_step_can_be_reviewed(cli, spec):
    def stack(name):
        return nn.ModuleDict({name: nn.ModuleList(nn.Linear(2, 3 + n) for n in range(12))})

    save(stack("old").state_dict())
    words = ("fix", "--in", "in.pt", "--model", spec(stack("new")), "--unsafe", "--dry-run")
    pairs = [(key, key.replace("old", "new")) for key in stack("old").state_dict()]
    steps = cli(*words, "--format", "json").json["files"][0]["steps"]
    assert [(*step["sources"], *step["targets"]) for step in steps] == pairs
    assert "old.{i}.bias -> new.{i}.bias (12: i in {0..11})" in cli(*words).said
    everything = cli(*words, "--all").said
    assert all(f"{old} -> {new}" in everything for old, new in pairs)


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 4), unique_by=lambda row: row[:2], max_size=12))
def test_folding_hides_no_pairing(numbers):
    rows = [(f"a.{i}.b{j}", f"c.{k}.d{m}") for i, j, k, m in numbers]
    found = families(rows)
    assert sorted(member for family in found for member in family.members) == list(range(len(rows)))
    for family in found:
        for member in family.members:
            own = zip(numbers[member][:2], family.patterns[0].split(".")[1:], strict=True)
            values = {part[-2]: number for number, part in own if part.endswith("}")}
            assert tuple(eval(f"f{p!r}", values) for p in family.patterns) == rows[member]
