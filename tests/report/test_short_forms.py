"""The forms for coding agents and notebooks keep the findings, and stay small."""

import json
import shlex

import jsonschema
import pytest
import torch
import yaml

import checkpoint_doctor as doctor
from checkpoint_doctor.cli import quick
from checkpoint_doctor.cli.commands import COMMANDS
from tests.support import ROOT
from tests.support.files import save

MARKUP = "<script>\x1b[2J"


@pytest.fixture
def large():
    weights = {f"layer{n}.weight": torch.rand(3, 4).t() for n in range(300)}
    return save(weights | {MARKUP: torch.tensor([torch.nan])})


@pytest.mark.parametrize("command", ["inspect", "check"])
def test_brief_json_has_every_finding_and_says_what_it_cut(cli, large, command):
    whole, brief = (cli(command, large, "--format", form) for form in ("json", "brief"))
    assert whole.status == brief.status == 1 and len(brief.out) < 3000
    document = json.loads(brief.out)
    jsonschema.validate(document, json.loads((ROOT / "docs/report.schema.json").read_text()))
    pairs = zip(
        *(json.loads(own.out)["files"][0]["findings"] for own in (whole, brief)), strict=True
    )
    for number, (full, short) in enumerate(pairs):
        lost = document["omitted"].get(f"/files/0/findings/{number}/keys", 0)
        assert short["keys"] == full["keys"][: len(full["keys"]) - lost]
        assert (short["rule"], short["facts"].keys()) == (full["rule"], full["facts"].keys())


def test_a_report_shows_as_a_small_table_in_which_text_stays_text(large):
    report = doctor.inspect(large)
    other = save({MARKUP: torch.ones(1)}, "other.pt")
    for shown in (report, report.files[0], doctor.diff(large, other)):
        page = shown._repr_html_()
        assert len(repr(shown)) < 2000 and len(page) < 4000
        assert "<script>" not in page and "\x1b" not in page + repr(shown)
    assert all(finding.rule in report._repr_html_() for finding in report.findings)


def test_the_skill_has_its_metadata_and_commands_that_parse():
    path = ROOT / "skills/ckpt-doctor/SKILL.md"
    _, head, body = path.read_text().split("---\n", 2)
    metadata = yaml.safe_load(head)
    assert metadata["name"] == path.parent.name and len(metadata["description"]) <= 1024
    lines = [shlex.split(line) for line in body.splitlines() if line.startswith("   ckpt-doctor ")]
    assert lines and all(quick.parse(COMMANDS[words[1]], words[2:]) for words in lines)
