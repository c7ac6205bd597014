"""The docs are true: their examples run, and their generated parts are fresh."""

import re
import shlex
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
import torch
import yaml

import checkpoint_doctor as doctor
from checkpoint_doctor.bundles import registry as bundles
from checkpoint_doctor.cli import quick
from checkpoint_doctor.cli.commands import COMMANDS
from checkpoint_doctor.core import limits
from checkpoint_doctor.formats import detect, registry
from checkpoint_doctor.matching.conventions import registry as conventions
from checkpoint_doctor.repair.recipes.read import parse_recipe
from checkpoint_doctor.rules.registry import FOLDERS, RULES
from checkpoint_doctor.values.operations.registry import OPERATIONS
from scripts import make_docs
from tests.support import ROOT
from tests.support.files import read, save, write

every_page = pytest.mark.parametrize("page", make_docs.PAGES, ids=lambda page: page.name)
STALE = "stale: run scripts/make_docs.py"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


def run_python(page):
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    return names


@every_page
def test_generated_text_is_fresh(page):
    assert page.read_text(encoding="utf-8") == make_docs.fresh_text(page), STALE


def test_every_kind_of_facts_is_described_and_names_real_rules():
    kinds = make_docs.kinds_of_facts()
    assert len({kind.kind() for kind in kinds}) == len(kinds) > 0
    for kind in kinds:
        assert kind.__doc__ and kind.rules and set(kind.rules) <= set(RULES), kind


def test_the_picture_is_fresh():
    def words(svg):
        texts = ElementTree.fromstring(svg).iterfind(".//{*}text")
        return " ".join(element.text or "" for element in texts).split()

    assert words(make_docs.PICTURE.read_text(encoding="utf-8")) == words(make_docs.picture()), STALE


@every_page
def test_examples_run_and_links_lead_somewhere(page, monkeypatch):
    with make_docs.among_fixtures():
        monkeypatch.syspath_prepend(".")
        monkeypatch.delitem(sys.modules, "models", raising=False)
        for name, value in run_python(page).items():
            if name.startswith("test_"):
                value()
        for block in blocks(page, "toml"):
            if "[[change]]" in block:
                assert parse_recipe(block.encode(), page.name).blocks
            else:
                assert doctor.check("weights", config=write("example.toml", block)).ok
    for block in blocks(page, "yaml"):
        assert yaml.safe_load(block)
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        if line.startswith("ckpt-doctor"):
            _, command, *words = shlex.split(line)
            assert quick.parse(COMMANDS[command], words), line

    for path, anchor in re.findall(r"\]\(([^:)#]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8").lower(), re.M)
            assert anchor in [heading.replace(" ", "-") for heading in headings]


def add_rule(monkeypatch, rule):
    module = f"checkpoint_doctor.rules.values.{rule.name.replace('-', '_')}"
    monkeypatch.setitem(sys.modules, module, SimpleNamespace(RULE=rule))
    monkeypatch.setitem(FOLDERS, rule.name, "values")


def test_the_contributors_rule_and_format_work(monkeypatch):
    names = run_python(ROOT / "docs/contributing.md")
    add_rule(monkeypatch, names["RULE"])
    monkeypatch.setitem(registry.FORMATS, "raw", names["RAW"])
    monkeypatch.setattr(detect, "FILE_FORMATS", (names["RAW"], *registry.FILE_FORMATS))
    assert doctor.inspect(save(torch.ones(1).double())).findings[0].rule == "double-precision"
    assert doctor.fix(write("in.raw", b"RAW1\5\6"), "out.pt").ok
    assert torch.load("out.pt")["data"].tolist() == [5, 6]
    assert doctor.fix("out.pt", "by_suffix.raw").ok
    assert doctor.fix("out.pt", "by_name", to="raw").ok
    assert read("by_suffix.raw") == read("by_name") == b"RAW1\5\6"
    with pytest.raises(doctor.DoctorError, match="raw cannot hold"):
        doctor.fix(save({"data": torch.ones(1)}), "float.raw")
    assert doctor.inspect(write("b.raw", read("out.pt"))).findings[0].rule == "wrong-suffix"


def test_the_contributors_operation_works(monkeypatch):
    names = run_python(ROOT / "docs/contributing.md")
    monkeypatch.setitem(OPERATIONS, "square", names["build_square"])
    add_rule(monkeypatch, names["DEVIATION_RULE"])
    deviation = torch.rand(3, 5).t()
    assert doctor.fix(save({"bn.running_std": deviation}), "out.pt", unsafe=True).ok
    torch.testing.assert_close(dict(torch.load("out.pt")), {"bn.running_var": deviation**2})


def test_the_contributors_kind_of_folder_works(monkeypatch):
    names = run_python(ROOT / "docs/contributing.md")
    monkeypatch.setattr(bundles, "KINDS", [names["CODEC"], *bundles.KINDS])
    add_rule(monkeypatch, names["WIDTH_RULE"])
    for name in ("encoder", "decoder"):
        save({f"{name}.weight": torch.ones(4)}, f"runs/a/{name}.pt")
    save({"w": torch.ones(3)}, "runs/other.pt")
    write("runs/a/codec.json", '{"width": 4}')
    report = doctor.check("runs")
    assert ([file.path for file in report.files], report.ok) == (["runs/a", "runs/other.pt"], True)
    assert doctor.fix("runs/a", "whole.safetensors").ok
    assert sorted(torch.load("whole.safetensors")) == ["decoder.weight", "encoder.weight"]
    assert doctor.diff("runs/a", "whole.safetensors").equal
    write("runs/a/codec.json", '{"width": 5}')
    assert [finding.rule for finding in doctor.inspect("runs/a").findings] == ["codec-width"]


def test_the_contributors_convention_works(monkeypatch, spec):
    convention = run_python(ROOT / "docs/contributing.md")["claims"]
    monkeypatch.setattr(conventions, "CONVENTIONS", [convention, *conventions.CONVENTIONS])
    save({"module.weight_minus_one": torch.tensor([0.5, -2])})
    assert doctor.fix("in.pt", "out.pt", model=spec(torch.nn.RMSNorm(2))).ok
    assert torch.load("out.pt")["weight"].tolist() == [1.5, -1]


def test_the_page_on_formats_has_every_format_and_limit():
    page = (ROOT / "docs/formats.md").read_text(encoding="utf-8")
    assert [name for name in registry.FORMATS if f"`{name}`" not in page] == ["unknown"]
    counts = "PICKLE_OPCODES PICKLE_STACK NESTING_DEPTH TENSORS RANK KEY_CHARACTERS HEADER_BYTES"
    for name in counts.split():
        assert re.search(rf" {getattr(limits, name):,} ", page), name
