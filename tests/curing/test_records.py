"""The records of a run, as the libraries write them."""

import json
from argparse import Namespace
from pathlib import Path

import pytest
import tomli_w
import yaml

from checkpoint_doctor.suspects.records import values_in

VALUES = {"widths": [8, 16], "levels": "32,16", "eps": 1e-05, "bias": True}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("args.json", json.dumps({"model": VALUES}, indent=2)),
        ("args.yaml", yaml.dump(Namespace(**VALUES))),
        ("args.toml", tomli_w.dumps({"model": VALUES})),
        ("train.log", f"{Namespace(**VALUES)}\n{Namespace(bias=False)}"),
    ],
)
def test_each_value_is_read(name, text):
    Path(name).write_text(text)
    assert values_in(name).items() >= VALUES.items()


def test_aliases_that_multiply_are_cut_short():
    lines = [f"s{n + 1}: &s{n + 1} {{a: *s{n}, b: *s{n}}}" for n in range(60)]
    Path("args.yaml").write_text("\n".join(["gain: 2", "s0: &s0 {}", *lines]))
    assert values_in("args.yaml")["gain"] == 2
