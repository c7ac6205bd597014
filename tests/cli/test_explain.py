import pytest
import safetensors.torch
import torch

from checkpoint_doctor.rules.registry import RULES
from fixtures.models import Cnn, Gaussian
from tests.support.files import RunsCommand, read, save, weights, write


@pytest.mark.parametrize("name", RULES)
def test_every_rule_has_a_page_that_fits_80_columns(cli, name):
    page = cli("explain", name).out
    assert all(heading in page for heading in ("What it is", "What happens", "Example", "Repair"))
    assert max(map(len, page.splitlines())) <= 80
    assert name in cli("explain").out


@pytest.mark.parametrize(
    ("fail", "rule"),
    [
        (lambda: torch.ones(2, 3).t().view(-1), "non-contiguous"),
        (lambda: Gaussian().load_state_dict(Gaussian().state_dict()), "expanded"),
        (lambda: Cnn().load_state_dict(Cnn(kernel=2).state_dict()), "shape-mismatch"),
        (lambda: Cnn().load_state_dict(torch.nn.DataParallel(Cnn()).state_dict()), "renamed-keys"),
        (lambda: torch.load(write("x.pt", read(save(weights()))[:900])), "truncated"),
        (lambda: torch.load(write("x.pt", "<html>"), weights_only=False), "not-a-checkpoint"),
        (lambda: torch.load(save(RunsCommand())), "needs-unsafe-load"),
        (lambda: safetensors.torch.load_file(write("x", read(save(weights())))), "wrong-suffix"),
        (lambda: torch.ones(1, device="meta").cpu(), "meta-tensor"),
    ],
)
def test_a_real_error_leads_to_its_rule(cli, fail, rule):
    with pytest.raises(Exception, match=r"\w") as caught:
        fail()
    result = cli("explain", str(caught.value))
    assert f"\n{rule}: " in result.out
    assert "ckpt-doctor inspect PATH" in result.out


def test_an_unknown_word_gets_a_suggestion(cli):
    result = cli("explain", "expandd")
    assert (result.status, "Did you mean `expanded`?" in result.said) == (2, True)
