"""Tables of another size, whose trained values are still worth keeping."""

import pytest
import torch
from torch import nn

import checkpoint_doctor as doctor
from tests.support.files import save
from tests.support.judge import finding, tied
from tests.support.models import Classifier, Tagger


def repaired(spec, saved, model):
    report = doctor.fix(save(saved.state_dict()), "out.pt", model=spec(model), unsafe=True)
    assert report.ok
    assert {repair.grade for repair in report.files[0].repairs} == {"loss"}
    model.load_state_dict(torch.load("out.pt"))
    return model.eval()


def vision(*shape):
    model = nn.ModuleDict({"patches": nn.Conv2d(3, 4, 2, 2)})
    model.pos_embed = nn.Parameter(torch.randn(shape))
    return model


def bicubic(grid, size):
    return nn.functional.interpolate(grid.permute(0, 3, 1, 2), size, mode="bicubic").permute(
        0, 2, 3, 1
    )


@pytest.mark.parametrize("tie", [False, True])
@pytest.mark.parametrize("words", [9, 14])
def test_a_vocabulary_keeps_its_words(spec, tie, words):
    saved, shared = Tagger(tie=tie), min(words, 11)
    (found,) = doctor.inspect(
        save(saved.state_dict()), model=spec(Tagger(words=words, tie=tie))
    ).findings
    assert (found.facts.difference, found.facts.sizes) == ("rows", ((11, words, False),))
    model = repaired(spec, saved, Tagger(words=words, tie=tie))
    torch.testing.assert_close(model()[:, :shared], saved()[:, :shared])
    state = torch.load("out.pt")
    assert tied(state["embed.weight"], state["out.weight"]) is tie


def test_classes_that_grew_keep_their_scores(spec):
    saved = Classifier(classes=5).eval()
    torch.testing.assert_close(repaired(spec, saved, Classifier())()[:, :5], saved())


@pytest.mark.parametrize("tokens", [0, 1, 2])
@pytest.mark.parametrize(("old", "new"), [(4, 7), (6, 3)])
def test_a_grid_of_positions_is_resampled_as_torch_would(spec, tokens, old, new):
    saved, model = (vision(1, tokens + side**2, 4) for side in (old, new))
    found = finding(doctor.inspect(save(saved.state_dict()), model=spec(model)), "shape-mismatch")
    assert found.facts.difference == "grid"
    first, grid = saved.pos_embed.split([tokens, old**2], 1)
    expected = torch.cat([first, bicubic(grid.view(1, old, old, 4), new).flatten(1, 2)], 1)
    torch.testing.assert_close(repaired(spec, saved, model).pos_embed, expected)


def test_a_grid_that_is_kept_as_an_image_need_not_be_square(spec):
    saved = vision(1, 3, 5, 4)
    model = repaired(spec, saved, vision(1, 6, 7, 4))
    torch.testing.assert_close(model.pos_embed, bicubic(saved.pos_embed, (6, 7)))


def test_the_positions_of_a_text_are_no_grid_although_their_count_is_a_square(spec):
    saved, model = (nn.ModuleDict({"wpe": nn.Embedding(count, 4)}) for count in (16, 64))
    assert torch.equal(repaired(spec, saved, model).wpe.weight[:16], saved.wpe.weight)
