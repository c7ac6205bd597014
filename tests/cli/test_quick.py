"""The quick parser may pass a command line on to typer, but never reads one differently."""

from functools import wraps
from inspect import signature
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.main import get_command

from checkpoint_doctor.cli import quick
from checkpoint_doctor.cli.app import make_app
from checkpoint_doctor.cli.commands import COMMANDS
from checkpoint_doctor.cli.parameters import Option

VALUES = ["a.pt", "json", "2", "1e-3", "0", "", "é *", "-", "--", "--fast", "-1", "nan", "sarif"]


@pytest.mark.parametrize("name", COMMANDS)
def test_it_agrees_with_typer(name):
    command, received, understood = COMMANDS[name], [], []

    @wraps(command)
    def record(**arguments):
        received.append(arguments)
        return 0

    by_typer = get_command(make_app({name: record}))
    flags = [
        about.flag_for(parameter.name)
        for parameter in signature(command).parameters.values()
        if isinstance(about := get_args(parameter.annotation)[1], Option)
    ]
    needed = {
        "inspect": ["a"],
        "fix": ["--in", "a"],
        "diff": ["a", "b"],
        "run": ["--", "a", "--fix"],
        "manifest": ["--out", "a"],
    }
    word, flag = st.sampled_from(VALUES), st.sampled_from(flags or VALUES)

    @given(
        st.lists(st.tuples(flag, word) | st.tuples(flag) | st.tuples(word), max_size=3), st.data()
    )
    def agrees(parts, data):
        parts = data.draw(st.permutations([*parts, needed.get(name, [])]))
        words = [word for part in parts for word in part]
        ours = quick.parse(command, words)
        if ours is not None:
            by_typer.main([name, *words], standalone_mode=False)
            understood.append(words)
            assert received.pop() == ours

    agrees()
    assert len(understood) >= 5
