"""What programs and stored files may rely on. These may gain entries, and never lose one."""

import dataclasses
import enum
import inspect
import json
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

import checkpoint_doctor as doctor
from checkpoint_doctor.cli.app import make_app
from checkpoint_doctor.cli.commands import COMMANDS
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.rules.registry import RULES
from tests.support import FIXTURES, ROOT
from tests.support.files import save, transposed
from tests.support.judge import problems

STORED = Path(__file__).with_name("stored_v1")
STORED_SCHEMA = STORED / "report.schema.json"


def outline(export):
    if inspect.isfunction(export):
        signature = inspect.signature(export)
        bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
        return [f"{p.kind.name.lower()} {p}".partition("<function")[0] for p in bare]
    if issubclass(export, enum.Enum):
        return [f"{member.name} = {member.value}" for member in export]
    if dataclasses.is_dataclass(export):
        properties = [name for name, item in vars(export).items() if isinstance(item, property)]
        return [field.name for field in dataclasses.fields(export)] + properties
    return [base.__name__ for base in export.__mro__[1:-2]]


def test_exports_and_signatures(snapshot):
    assert {name: outline(getattr(doctor, name)) for name in doctor.__all__} == snapshot


def test_commands_and_flags(snapshot):
    commands = get_command(make_app()).commands
    assert {name: [p.opts[0] for p in c.params] for name, c in commands.items()} == snapshot


def test_rule_and_format_names(snapshot):
    assert {"rules": sorted(RULES), "formats": sorted(FORMATS)} == snapshot


def schema_parts(path):
    def without_prose(part):
        return {key: value for key, value in part.items() if key not in ("title", "description")}

    schema = json.loads(path.read_text(), object_hook=without_prose)
    return schema.pop("$defs") | schema


def test_the_json_schema(snapshot):
    """A field that came after the first release gets a line of its own, so that it adds one."""
    parts, first = schema_parts(ROOT / "docs/report.schema.json"), schema_parts(STORED_SCHEMA)
    commands, released = (p["properties"]["command"]["enum"] for p in (parts, first))
    parts |= {f"command.{name}": True for name in commands[len(released) :]}
    del commands[len(released) :]
    for added in [field for field in parts["properties"] if field not in first["properties"]]:
        parts[f"properties.{added}"] = parts["properties"].pop(added)
    for name, part in first.items():
        fields = parts[name].get("properties", {}) if isinstance(part, dict) else {}
        for added in [field for field in fields if field not in part["properties"]]:
            parts[f"{name}.{added}"] = fields.pop(added)
    assert {name: json.dumps(part) for name, part in parts.items()} == snapshot


@pytest.mark.parametrize(
    ("command", "statuses"),
    [
        ("inspect {}", [0, 1, 2]),
        ("check {}", [0, 1, 2]),
        ("diff good.pt {}", [0, 1, 2]),
        ("fix --in {} --dry-run", [0, 0, 2]),
        ("manifest {} --out -", [0, 0, 2]),
    ],
)
def test_exit_statuses(cli, command, statuses):
    save({"b": transposed()["b"]}, "good.pt")
    save(transposed(), "odd.pt")
    names = ("good.pt", "odd.pt", "gone.pt")
    assert [cli(*command.format(name).split()).status for name in names] == statuses


def test_importing_the_package_and_its_file_commands_imports_no_torch():
    code = (
        "import sys; from checkpoint_doctor import inspect, fix, check, diff; print(*sys.modules)"
    )
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "torch" not in imported


def test_a_version_1_manifest_keeps_opening():
    manifest = STORED / "manifest.json"
    assert doctor.check(FIXTURES / "healthy", model=manifest).ok
    report = doctor.check(FIXTURES / "broken/bias.pt", model=manifest)
    assert set(problems(report)) == {"missing-key", "unexpected-key"}


def test_a_version_1_configuration_keeps_opening():
    report = doctor.check(FIXTURES, config=STORED / "ckpt-doctor.toml")
    assert {Path(file.path).name: problems(file) for file in report.files} == {
        "bias.pt": [],
        "gaussian.pt": ["expanded"],
        "permuted.pt": [],
        "regressor.pt": ["non-contiguous"],
        "transformer.pt": [],
        "transformer.safetensors": [],
    }
    assert (report.fail_on, report.files[-1].model is not None) == ("error", True)


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() & set(doctor.__all__)))
def test_every_flag_is_a_keyword_of_the_same_name(name):
    """A command passes its parameters on by name, so one that is named otherwise would be lost."""
    flags, keywords = (
        inspect.signature(function).parameters
        for function in (COMMANDS[name], getattr(doctor, name))
    )
    assert flags.keys() - keywords.keys() <= {"everything", "output_format", "report", "debug"}
