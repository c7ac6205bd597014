"""What the systems that read a report require of it."""

import io
import os
import sys
from urllib.parse import urlsplit

import fsspec
import pytest
import torch
from safetensors.torch import load_file, save_file

from checkpoint_doctor.cli.main import run
from tests.support.files import read, save, save_sharded, saved_bytes, transposed, weights, write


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


@pytest.mark.parametrize("fault", ["values", "cut", "lost"])
def test_a_finding_about_a_sharded_folder_is_put_on_a_file(cli, fault):
    state, wanted = weights(), "model/model-00002-of-00003.safetensors"
    index = save_sharded(state)
    if fault == "values":
        shard = load_file(wanted)
        save_file({key: value * torch.nan for key, value in shard.items()}, wanted)
    elif fault == "cut":
        write(wanted, read(wanted)[:-4])
    else:
        os.remove(wanted)
        wanted = str(index)
    assert f"::error file={wanted}," in cli("check", ".", "--format", "github").out
    (result,) = cli("check", ".", "--format", "sarif").json["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == wanted
