"""Keys and paths come from strangers. No output lets them act."""

import re
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
import torch
from markdown_it import MarkdownIt

from checkpoint_doctor.report.text.page import Page
from tests.support.files import save

KEY = "[red]a[/]\x1b[2J\n::error::x ##[group] <img src=x>|[b](c) *d* @e {0} %0A \x00\u202e"
PATH = "we,ights: [x](y) <b> é.pt"


@pytest.fixture(autouse=True)
def _hostile_names(_empty_folder):
    save({KEY: torch.randn(2, 3).t(), "::warning::note": KEY}, PATH)


@pytest.mark.parametrize(
    "words",
    [
        ["inspect", PATH, "--stats", "--all"],
        ["check", PATH],
        ["fix", "--in", PATH, "--dry-run"],
        ["fix", "--in", PATH, "--out", "o.safetensors"],
        ["diff", PATH, PATH, "--key", KEY],
    ],
)
def test_in_a_terminal_or_a_log(cli, monkeypatch, words):
    result = cli(*words)
    for line in (result.out + result.err).split("\n"):
        assert line.isprintable()
        assert not line.lstrip().startswith("::")
        assert "##[" not in line
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert re.sub(r"\x1b\[[0-9;]*m", "", cli(*words).out) == result.out


def test_in_json_and_sarif(cli):
    assert cli("check", PATH, "--format", "json").json["files"][0]["findings"][0]["keys"] == [KEY]
    (result,) = cli("check", PATH, "--format", "sarif").json["runs"][0]["results"]
    uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    assert (unquote(uri), bool(re.fullmatch(r"[\w%.-]+", uri, re.ASCII))) == (PATH, True)
    assert "{{0}}" in result["message"]["text"]
    assert not re.search(r"(?<!\\)\]\(", result["message"]["text"])


def test_in_github_annotations(cli):
    annotation, _summary = cli("check", PATH, "--format", "github").out.splitlines()
    assert annotation.startswith("::warning file=we%2Cights%3A [x](y) <b> é.pt,title=")
    assert "%250A" in annotation
    assert "##[" not in annotation


def test_in_junit(cli):
    (case,) = ElementTree.fromstring(cli("check", PATH, "--format", "junit").out).iter("testcase")
    assert case.get("name") == PATH
    assert "<img src=x>" in case.find("failure").text


def test_in_markdown(cli):
    text = cli("check", PATH, "--format", "markdown").out
    html = MarkdownIt().enable("table").render(text)
    own_tags = {"h2", "p", "strong", "table", "thead", "tbody", "tr", "th", "td"}
    assert set(re.findall(r"<(\w+)", html)) == own_tags
    assert html.count("<td>") == 6
    assert "|[b](c) *d*" in html


def test_code_and_quoted_errors_are_not_split_where_they_fit_a_line():
    page = Page(40)
    page.paragraph('When all is said and done, run `fix --drop KEY` or see "invalid load key".')
    assert page.plain().splitlines()[1:] == ["`fix --drop KEY` or see", '"invalid load key".']
