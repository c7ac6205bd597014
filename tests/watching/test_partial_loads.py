"""Loads that take only a part of a file, and advice in the program's own terms."""

import re
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from checkpoint_doctor.patching.replacements import _replacements

NET = """
    class Net(nn.Module):
        def __init__(self, width=4):
            super().__init__()
            self.encoder = nn.Sequential(*(nn.Linear(width, width) for _ in range(3)))
            self.decoder = nn.Sequential(*(nn.Conv1d(4, 4, 3) for _ in range(6)))
    model = Net()
"""
MERGE = """
    torch.save({saved}, "w.pt")
    file, own = torch.load("w.pt"), model.state_dict()
    {merge}
    model.load_state_dict(own)  # load
"""
UPDATE = "own.update({k: v for k, v in file.items() if k in own})"
WRAPPED = "nn.DataParallel(Net()).state_dict()"


@pytest.mark.parametrize(
    ("saved", "merge", "found"),
    [
        (WRAPPED, UPDATE, [("renamed-keys", "error")]),
        (
            "nn.ModuleDict({'encoder': Net().encoder}).state_dict()",
            UPDATE,
            [("missing-key", "error")],
        ),
        (WRAPPED, "own.update({k[7:]: v for k, v in file.items()})", []),
        (WRAPPED, "[own[k[7:]].copy_(v.bfloat16()) for k, v in file.items()]", []),
        (
            WRAPPED,
            "own.update({k[7:]: v for k, v in file.items() if 'enc' in k}); "
            "torch.optim.SGD(model.parameters(), 0.1)",
            [("renamed-keys", "info")],
        ),
    ],
)
def test_a_dict_that_is_filled_from_the_model_hides_nothing(job, saved, merge, found):
    program = job(NET + MERGE.format(saved=saved, merge=merge)).watched()
    assert program.found == found
    assert not found or program.facts.loaded_share < 0.2


def test_a_pretrained_part_is_no_fault_in_a_program_that_trains(job):
    code = f"""{NET}
    torch.save(nn.ModuleDict({{"encoder": Net().encoder}}).state_dict(), "w.pt")
    model.load_state_dict(torch.load("w.pt"), strict=False)"""
    assert job(code).watched().found == [("missing-key", "error")]
    trained = job(f"{code}\n    torch.optim.SGD(model.parameters(), 0.1)").watched()
    assert trained.found == [("missing-key", "info")]


def test_the_line_that_takes_off_a_prefix_works(job):
    program = job(f"""{NET}
    saved = Net().state_dict()
    state = {{"module." + k: v for k, v in saved.items()}}
    # here
    model.load_state_dict(state)""").watched()
    line = "state = " + re.search("`({k.*?)`", program.said)[1]
    Path("job.py").write_text(Path("job.py").read_text().replace("# here", line))
    names = program.alone()
    torch.testing.assert_close(names["model"].state_dict(), names["saved"], rtol=0, atol=0)


KEYS = st.lists(st.sampled_from(["a", "ab", "b", "0", "1"]), min_size=1, max_size=3).map(".".join)


@given(st.dictionaries(KEYS, KEYS, min_size=1, max_size=4))
def test_replacements_make_every_rename_or_are_not_given(renames):
    pairs = _replacements(renames)
    for old, new in renames.items() if pairs else ():
        key = f"^{old}"
        for pair in pairs:
            key = key.replace(*pair)
        assert key[1:] == new


@pytest.mark.parametrize(("name", "found"), [("k", [("renamed-keys", "error")]), ("k[7:]", [])])
def test_a_loop_that_copies_by_hand_is_checked_at_the_first_call(job, name, found):
    program = job(f"""{NET}
    torch.save({WRAPPED}, "w.pt")
    own = model.state_dict()
    for k, v in torch.load("w.pt").items():  # load
        if {name} in own:
            own[{name}].copy_(v)
    model.encoder(torch.ones(4))""").watched()
    assert program.found == found
    assert not found or program.marks() == ["load"]
    assert not torch.nn.modules.module._global_forward_pre_hooks


def test_a_new_head_is_not_the_old_one_renamed(job):
    program = job(f"""{NET}
    old, model.classifier = Net(), nn.Linear(4, 7)
    old.lm_head = nn.Linear(4, 7)
    model.load_state_dict(old.state_dict(), strict=False)""").watched()
    assert [severity for _, severity in program.found] == ["info"]


@pytest.mark.parametrize(
    ("load", "part_counts"),
    [
        ("model.load_state_dict({})", (0, 2)),
        ("Shell().load_state_dict(model.state_dict())", (2, 0)),
        ("nn.GRU(5, 7).load_state_dict(model.state_dict())", (2, 4)),
    ],
)
def test_a_load_with_nothing_in_common_is_one_finding(job, load, part_counts):
    program = job(f"""{NET}
    class Shell(nn.Module):
        def __init__(self, inner=None):
            super().__init__()
    {load}""").watched()
    assert len(program.found) == 1
    assert (len(program.facts.file_parts), len(program.facts.model_parts)) == part_counts


def test_damage_that_was_caught_explains_a_later_failure(job):
    Path("w.pt").write_text("<html>Sign in</html>")
    code = """
    try:
        model = torch.load("w.pt")
    except Exception:
        model = None
    """
    assert job(code).watched().found == []
    assert job(f"{code}model.eval()").watched().found == [("not-a-checkpoint", "error")]


@pytest.mark.parametrize(
    ("use", "found"),
    [
        ("Net.read()", [("discarded-weights", "error")]),
        ("ring = [Net.read()]; ring.append(ring); del ring", [("discarded-weights", "error")]),
        ("other = Net.read()", []),
        ("model = Net.read()", []),
        ("model.load_state_dict(Net.read().state_dict())", []),
    ],
)
def test_a_loaded_model_that_is_thrown_away(job, use, found):
    program = job(f"""{NET}
    torch.save(Net().state_dict(), "w.pt")
    def read():
        own = Net()
        own.load_state_dict(torch.load("w.pt"))
        return own
    Net.read = read
    {use}
    model.encoder(torch.ones(4))""").watched()
    assert program.found == found
