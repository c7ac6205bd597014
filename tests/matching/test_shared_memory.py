"""Models whose tensors are different views of one memory."""

import pytest
import safetensors.torch
import torch
from torch import nn

import checkpoint_doctor as doctor
from tests.support.files import save
from tests.support.judge import assert_same_tensors, finding

VIEWS = {
    "transpose": lambda weight: weight.t(),
    "rows": lambda weight: weight[2:4],
    "columns": lambda weight: weight[:, 1:3],
    "reshape": lambda weight: weight.view(-1),
}


def sharing(view):
    model, weight = nn.Module(), torch.randn(6, 4)
    model.part, model.whole = nn.Parameter(VIEWS[view](weight)), nn.Parameter(weight)
    return model


def errors(report):
    return [finding.rule for finding in report.findings if finding.severity == "error"]


def arrives_whole(model, state):
    model.load_state_dict(state)
    return all(torch.equal(value, state[key]) for key, value in model.state_dict().items())


@pytest.mark.parametrize("by_manifest", [False, True])
@pytest.mark.parametrize("view", VIEWS)
def test_a_conflict_is_found_where_torch_loads_other_values(cli, spec, view, by_manifest):
    model = spec(sharing(view))
    if by_manifest:
        assert cli("manifest", "--model", model, "--out", model := "net.json").status == 0
    state = sharing(view).state_dict()
    for agreeing in (state, {key: value.contiguous().clone() for key, value in state.items()}):
        assert arrives_whole(sharing(view), agreeing)
        assert errors(doctor.inspect(save(agreeing), model=model)) == []

    state["part"] = state["part"] + 1
    assert not arrives_whole(sharing(view), state)
    assert finding(doctor.inspect(save(state), model=model), "tie-conflict").keys


def test_a_transposed_tie_is_followed_through_another_layout(spec):
    state = sharing("transpose").state_dict()
    state["whole"] = state["whole"].t().contiguous().t()
    assert errors(doctor.inspect(save(state), model=spec(sharing("transpose")))) == []
    state["part"] = state["part"].flip(0)
    assert errors(doctor.inspect(save(state), model=spec(sharing("transpose")))) == ["tie-conflict"]


@pytest.mark.parametrize(
    ("view", "absent"), [*((view, "part") for view in VIEWS), ("transpose", "whole")]
)
def test_an_absent_view_is_restored_from_the_files_own_values(spec, view, absent):
    state = sharing(view).state_dict()
    save({key: value.contiguous() for key, value in state.items() if key != absent})
    assert errors(doctor.fix("in.pt", "out.pt", model=spec(sharing(view)))) == []
    assert_same_tensors(state, torch.load("out.pt"))


@pytest.mark.parametrize("view", ["rows", "reshape"])
def test_safetensors_may_leave_a_view_out(spec, view):
    original, fresh = sharing(view), sharing(view)
    safetensors.torch.save_model(original, "in.safetensors")
    assert safetensors.torch.load_model(sharing(view), "in.safetensors") == (set(), [])
    assert doctor.inspect("in.safetensors", model=spec(fresh)).ok
    doctor.load(fresh, "in.safetensors")
    assert_same_tensors(original.state_dict(), fresh.state_dict())


def test_slices_that_do_not_overlap_are_no_tie(spec):
    model, flat = nn.Module(), torch.randn(8)
    model.first, model.second = nn.Parameter(flat[:4]), nn.Parameter(flat[4:])
    save({"first": torch.zeros(4), "second": torch.ones(4)})
    assert not doctor.inspect("in.pt", model=spec(model)).findings


def test_fix_keeps_a_transposed_tie_where_the_model_has_it(spec):
    state = sharing("transpose").state_dict()
    assert doctor.fix(save(state), "out.pt", model=spec(sharing("transpose"))).ok
    kept = torch.load("out.pt")
    assert kept["part"].data_ptr() == kept["whole"].data_ptr()
    assert finding(doctor.inspect("in.pt"), "non-contiguous").facts.sharing == ("part",)

    doctor.fix(save(sharing("transpose")), "module.pt")
    module = torch.load("module.pt", weights_only=False)
    assert module.part.data_ptr() == module.whole.data_ptr()


def test_a_conjugate_view_is_not_taken_for_a_plain_one(spec):
    model, weight = nn.Module(), torch.randn(3, 2, dtype=torch.complex64)
    model.w, model.adjoint = nn.Parameter(weight), nn.Parameter(weight.mH)
    assert errors(doctor.inspect(save(model.state_dict()), model=spec(model))) == []
    report = doctor.inspect(save({"w": weight}), model=spec(model))
    assert finding(report, "missing-key").repair != "safe"


def test_tied_slices_conflict_whatever_became_of_their_host(spec):
    model = sharing("rows")
    model.twin = model.part
    save({"whole": torch.ones(9, 4), "part": torch.ones(2, 4), "twin": torch.zeros(2, 4)})
    assert "tie-conflict" in errors(doctor.inspect("in.pt", model=spec(model)))


def test_no_view_is_made_of_a_sparse_tensor(spec):
    report = doctor.inspect(
        save({"whole": torch.eye(6, 4).to_sparse()}), model=spec(sharing("rows"))
    )
    assert all(finding.repair != "safe" for finding in report.findings)


def test_a_recorded_tie_follows_a_repaired_prefix(spec):
    model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
    model[1].weight = model[0].weight
    safetensors.torch.save_model(nn.ModuleDict({"module": model}), "in.safetensors")
    assert doctor.fix("in.safetensors", "out.safetensors", model=spec(model)).ok
    doctor.fix("out.safetensors", "out.pt")
    assert_same_tensors(model.state_dict(), torch.load("out.pt"))
    with safetensors.safe_open("out.safetensors", "pt") as file:
        assert "module." not in str(file.metadata())
