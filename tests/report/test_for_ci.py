"""What the systems that read a report require of it."""

import io
import os
import sys
from urllib.parse import urlsplit

import fsspec
import pytest

from checkpoint_doctor.cli.main import run
from tests.support.files import save, saved_bytes, transposed


def test_no_sarif_location_has_a_scheme_that_github_rejects(cli):
    fsspec.filesystem("memory").pipe("/store/a.pt", saved_bytes(transposed()))
    (found,) = cli("check", "memory://store/a.pt", "--format", "sarif").json["runs"]
    (result,) = found["results"]
    uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    assert (urlsplit(uri).scheme, found["artifacts"][0]["location"]["uri"]) == ("", "store/a.pt")
    assert result["message"]["text"].startswith("memory://store/a.pt: ")


def test_paths_are_relative_to_the_workspace(cli, monkeypatch):
    save(transposed(), "models/a.pt")
    monkeypatch.setenv("GITHUB_WORKSPACE", os.getcwd())
    monkeypatch.chdir("models")
    assert "file=models/a.pt," in cli("check", ".", "--format", "github").out


@pytest.mark.parametrize("name", ["markdown", "github"])
def test_a_report_for_a_machine_is_utf_8_whatever_the_locale(monkeypatch, name):
    save(transposed(), "modèle 模型.pt")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    run(["check", ".", "--format", name])
    assert "modèle 模型" in sys.stdout.buffer.getvalue().decode()
