import re
import tomllib

import pytest
import yaml

import checkpoint_doctor as doctor
from checkpoint_doctor.formats.naming import WEIGHT_SUFFIXES, targets
from tests.support import FIXTURES, ROOT
from tests.support.files import listing


def test_the_slim_requirements_are_the_dependencies_without_torch():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    lines = (ROOT / "requirements-slim.txt").read_text().splitlines()
    slim = [line for line in lines if not line.startswith("#")]
    assert slim == [line for line in declared if not line.startswith("torch")]


@pytest.mark.parametrize("hook", yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text()))
def test_a_pre_commit_hook_is_given_every_kind_of_weight_file(hook):
    names = [f"runs/model{suffix}" for suffix in (*WEIGHT_SUFFIXES, ".safetensors.index.json")]
    names += ["model.safetensors.index.fp16.json", "step/.metadata", "__0.metadata"]
    others = ["tokens.bin", "index.json", "model.py", "song.metadata"]
    assert [name for name in names + others if re.search(hook["files"], name)] == names


def test_the_action_passes_each_input_to_its_script():
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    variables, script = action["runs"]["steps"][-1]["env"], (ROOT / "scripts/action.sh").read_text()
    assert {f"${{{{ inputs.{name} }}}}" for name in action["inputs"]} <= set(variables.values())
    assert all(f'"${name}"' in script for name in variables)


def test_the_fixtures_are_what_their_script_makes(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(FIXTURES)
    from fixtures.make import make

    make(tmp_path)
    assert len(listing()) == len([*FIXTURES.glob("broken/*"), *FIXTURES.glob("healthy/*")])
    for name in listing():
        assert doctor.diff(name, FIXTURES / name, atol=1e-5).equal, name


def test_the_help_on_to_names_every_format_that_it_takes(cli):
    said = cli("fix", "--help").said
    assert [name for name in targets() if name not in said] == []
