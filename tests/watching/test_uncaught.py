"""An error that no hook has a finding for gets what `explain` knows of it, and no other does."""

import pytest

SAVED = 'net = nn.Linear(2, 2); torch.save(net.state_dict(), "w.pt")\n'
TOO_MANY_STEPS = """
optimizer = torch.optim.SGD(net.parameters(), 0.1)
cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=2)
for _ in range(5): optimizer.step(); cycle.step()  # fails
"""


@pytest.mark.parametrize(
    "code",
    [
        'import pickle; pickle.load(open("w.pt", "rb"))  # fails',
        'torch.jit.load("w.pt")  # fails',
        f'net.load_state_dict(torch.load("w.pt")){TOO_MANY_STEPS}',
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_known_error_is_reported_once_at_its_line(job, code):
    program = job(SAVED + code).watched()
    assert ([severity for _, severity in program.found], program.marks()) == (["error"], ["fails"])


def test_listed_keys_are_judged_whoever_raised_the_error(job):
    text = "missing_keys=['fc.bias'], unexpected_keys=['module.fc.bias']"
    program = job(f"raise RuntimeError({text!r})").watched()
    assert (program.found, program.facts.prefix) == ([("renamed-keys", "error")], "module.")


@pytest.mark.parametrize(
    "code",
    [
        'net.load_state_dict(torch.load("w.pt")); 1 / 0',
        'net.load_state_dict(torch.load("w.pt")); import pickle; pickle.loads(b"")',
        'net.load_state_dict(torch.load("w.pt")); import pickle; pickle.loads(b"<html>")',
        'net.load_state_dict(torch.load("w.pt")); import not_installed',
        'net.load_state_dict(torch.load("w.pt"))\nstate = {}\nstate["colour"]',
        TOO_MANY_STEPS,
    ],
)
def test_an_error_that_concerns_no_checkpoint_raises_no_alarm(job, code):
    program = job(SAVED + code).watched()
    assert (program.error is not None, program.found) == (True, [])


@pytest.mark.parametrize("second_try", [False, True])
def test_a_refused_pickle_counts_if_the_program_fails_without_it(job, second_try):
    program = job(f"""
        import argparse
        torch.save(dict(weight=torch.ones(2), args=argparse.Namespace()), "w.pt")
        try:
            saved = torch.load("w.pt")
        except Exception:
            saved = torch.load("w.pt", weights_only=False) if {second_try} else None
        1 / 0
    """).watched()
    assert ("needs-unsafe-load" in dict(program.found)) != second_try
