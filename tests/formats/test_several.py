"""A zip of several checkpoints, laid out as Stable-Baselines3 saves an agent."""

import os
import zipfile

import pytest
import torch
from torch import nn

import checkpoint_doctor as doctor
from tests.support.files import (
    RunsCommand,
    flip_bit,
    offset_of,
    read,
    saved_bytes,
    write,
    write_zip,
)
from tests.support.judge import assert_same, finding, notes, problems


@pytest.fixture
def policy():
    return nn.Linear(30, 20)


def agent(policy, compression=zipfile.ZIP_STORED, **changes):
    optimizer = torch.optim.Adam(policy.parameters())
    policy(torch.ones(30)).sum().backward()
    optimizer.step()
    members = {
        "data": b'{\n    "policy_class": {}}',
        "pytorch_variables.pth": saved_bytes({"log_ent_coef": torch.ones(1)}),
        "policy.pth": saved_bytes(policy.state_dict()),
        "policy.optimizer.pth": saved_bytes(optimizer.state_dict()),
        "_stable_baselines3_version": b"2.7.0",
    }
    write_zip(
        "ppo.zip", members | {f"{name}.pth": data for name, data in changes.items()}, compression
    )


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_it_passes_and_gives_its_weights(policy, compression, spec):
    agent(policy, compression)
    report = doctor.check(".", model=spec(policy), resume=True)
    assert ([file.path for file in report.files], problems(report)) == (["ppo.zip"], [])
    assert "also holds data" in notes(report)
    assert doctor.fix("ppo.zip", "out.pt", extract=True).ok
    assert_same(policy.state_dict(), torch.load("out.pt"))


def test_nothing_is_dropped_unasked(policy):
    agent(policy)
    before = read("ppo.zip")
    with pytest.raises(doctor.DoctorError, match="--extract"):
        doctor.fix("ppo.zip", "out.pt")
    with pytest.raises(doctor.DoctorError):
        doctor.fix("ppo.zip", in_place=True, dtype="float16")
    assert read("ppo.zip") == before


def test_key_chooses_a_member(policy):
    critic = nn.Linear(20, 30).state_dict()
    agent(policy, critic=saved_bytes(critic))
    with pytest.raises(doctor.DoctorError, match="--key"):
        doctor.fix("ppo.zip", "out.pt", extract=True)
    doctor.fix("ppo.zip", "out.pt", extract=True, key="critic.pth")
    assert_same(critic, torch.load("out.pt"))


@pytest.mark.parametrize("share", [0.004, 0.1, 0.3, 0.5, 0.9, 0.999])
def test_a_cut_one_fails_a_walk(policy, share):
    agent(policy)
    write("ppo.zip", read("ppo.zip")[: int(share * os.path.getsize("ppo.zip"))])
    assert not doctor.check(".").ok


def test_a_members_faults_are_the_zips(policy):
    agent(policy, other=saved_bytes(RunsCommand()))
    assert finding(doctor.inspect("ppo.zip"), "needs-unsafe-load").severity == "error"
    agent(policy, other=b"")
    found = finding(doctor.inspect("ppo.zip"), "not-a-checkpoint")
    assert found.facts.measured == {"members": ["other.pth"]}
    agent(policy, other=saved_bytes(policy.state_dict())[:-30])
    assert finding(doctor.inspect("ppo.zip"), "truncated").part == "other.pth"
    agent(policy)
    flip_bit("ppo.zip", offset_of("ppo.zip", policy.weight.detach()))
    assert "policy.pth/weight" in finding(doctor.inspect("ppo.zip"), "checksum-mismatch").keys
