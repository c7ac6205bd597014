"""A checkpoint that is tagged for a GPU still resumes."""

import pytest
import torch
from torch import nn

import checkpoint_doctor as doctor
from tests.support.files import save
from tests.values.test_engines import needs_cuda


def training_state():
    model = nn.Linear(3, 2)
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(3)).sum().backward()
    optimizer.step()
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
    return state | {"dice": torch.get_rng_state(), "best": torch.ones(7).double()}


@pytest.mark.parametrize("device", ["cuda:0", "mps"])
def test_what_works_only_on_the_cpu_stays_there(device):
    report = doctor.fix(save(training_state()), "out.pt", map_location=device)
    tags = {}
    found = torch.load(
        "out.pt", map_location=lambda s, tag: (tags.update({s.data_ptr(): tag}), s)[1]
    )
    moments = found["optimizer"]["state"][0]
    tensors = found["dice"], moments["step"], moments["exp_avg"], found["best"]
    expected = ["cpu", "cpu", device, "cpu" if device == "mps" else device]
    assert [tags[tensor.data_ptr()] for tensor in tensors] == expected
    assert "dice" in " ".join(report.files[0].notes)


@needs_cuda
def test_training_resumes_on_cuda():
    doctor.fix(save(training_state()), "out.pt", map_location="cuda")
    found, model = torch.load("out.pt"), nn.Linear(3, 2).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    torch.set_rng_state(found["dice"])
    model.load_state_dict(found["model"])
    optimizer.load_state_dict(found["optimizer"])
    model(torch.ones(3).cuda()).sum().backward()
    optimizer.step()
    assert found["model"]["weight"].is_cuda
    assert optimizer.state[model.weight]["step"] == 2
