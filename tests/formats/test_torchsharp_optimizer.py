"""TorchSharp's optimizer files. torch judges by training on from what comes back."""

import copy
import os
import struct

import pytest
import torch
from torch import nn

import checkpoint_doctor as doctor
from tests.support.files import read, save, write
from tests.support.judge import assert_same_tensors, problems

OPTIMIZERS = {
    "SGD": lambda p: torch.optim.SGD(p, 0.1, 0.9, weight_decay=0.01, nesterov=True),
    "SGD without momentum": lambda p: torch.optim.SGD(p, 0.1),
    "Adam": lambda p: torch.optim.Adam(p, 0.1, (0.8, 0.9), weight_decay=0.1, amsgrad=True),
    "AdamW": lambda p: torch.optim.AdamW(p, 0.1, weight_decay=0.1, maximize=True),
}


def step(model, optimizer):
    optimizer.zero_grad()
    model(torch.ones(3)).square().sum().backward()
    optimizer.step()


def saved(make):
    model = nn.Linear(3, 2)
    optimizer = make(model.parameters())
    step(model, optimizer)
    save(optimizer.state_dict())
    return model, optimizer


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_training_goes_on_alike_after_a_round_trip(name):
    model, optimizer = saved(OPTIMIZERS[name])
    assert doctor.fix("in.pt", "state.dat", to="torchsharp").ok
    assert [own.kind for own in doctor.inspect("state.dat").files[0].optimizers] == [
        name.split()[0]
    ]
    assert doctor.fix("state.dat", "back.pt").ok
    twin = copy.deepcopy(model)
    resumed = type(optimizer)(twin.parameters(), lr=7.0)
    resumed.load_state_dict(torch.load("back.pt"))
    step(model, optimizer)
    step(twin, resumed)
    assert_same_tensors(model.state_dict(), twin.state_dict())


def test_the_bytes_are_in_the_order_that_torchsharp_reads():
    _, optimizer = saved(lambda p: torch.optim.AdamW(list(p)[1:], 0.5, (0.6, 0.7), 0.8, 0.9))
    doctor.fix("in.pt", "state.dat", to="torchsharp")
    (state,) = optimizer.state.values()
    moments = (b"\6\1\2" + state[name].numpy().tobytes() for name in ("exp_avg", "exp_avg_sq"))
    settings = struct.pack("<6d2?", 0.5, 0.5, 0.6, 0.7, 0.8, 0.9, False, False)
    expected = b"\5AdamW\1\1" + settings + struct.pack("<q", 1) + b"".join(moments) + b"\0"
    assert read("state.dat") == expected


def test_every_cut_is_seen():
    saved(OPTIMIZERS["Adam"])
    doctor.fix("in.pt", "state.dat", to="torchsharp")
    whole = read("state.dat")
    for size in range(7, len(whole), 11):
        write("state.dat", whole[:size])
        assert problems(doctor.check(".")) == ["truncated"]


def test_groups_are_written_and_not_guessed_back():
    saved(lambda p: torch.optim.SGD([{"params": [own]} for own in p], 0.1, 0.9))
    assert doctor.fix("in.pt", "state.dat", to="torchsharp").ok
    with pytest.raises(doctor.DoctorError, match="which of its groups"):
        doctor.fix("state.dat", "back.pt")


@pytest.mark.parametrize(
    "make",
    [torch.optim.RMSprop, torch.optim.RAdam, lambda p: torch.optim.Adam([*p, torch.ones(1)])],
)
def test_what_the_format_cannot_hold_is_refused(make):
    saved(make)
    with pytest.raises(doctor.DoctorError, match="cannot become"):
        doctor.fix("in.pt", "state.dat", to="torchsharp")
    assert not os.path.exists("state.dat")


def test_another_optimizer_is_told_which_ones_are_read():
    (found,) = doctor.inspect(write("in.dat", b"\x07RMSProp\x01\x02" + bytes(64))).findings
    assert found.rule == "not-a-checkpoint"
    assert "TorchSharp" in found.facts.measured["content"]
