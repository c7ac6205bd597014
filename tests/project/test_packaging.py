import tomllib

import yaml

import checkpoint_doctor as doctor
from checkpoint_doctor.formats.naming import targets
from tests.support import FIXTURES, ROOT
from tests.support.files import listing


def test_the_slim_requirements_are_the_dependencies_without_torch():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    lines = (ROOT / "requirements-slim.txt").read_text().splitlines()
    slim = [line for line in lines if not line.startswith("#")]
    assert slim == [line for line in declared if not line.startswith("torch")]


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
