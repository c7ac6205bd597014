"""What differs on Windows, as far as it can be tried elsewhere."""

import os
from pathlib import Path

import pytest

import checkpoint_doctor as doctor
from checkpoint_doctor.core.shell import for_windows
from checkpoint_doctor.files.locate import path_text
from tests.support.files import save, weights


@pytest.mark.parametrize(
    ("word", "cmd", "powershell"),
    [
        (r"C:\runs\a.pt", r"C:\runs\a.pt", r"C:\runs\a.pt"),
        ("it's (1).pt", '"it\'s (1).pt"', '"it\'s (1).pt"'),
        ("a&b,c", '"a&b,c"', '"a&b,c"'),
        ("$a's", '"$a\'s"', "'$a''s'"),
        ('{"a": 1}', '"{""a"": 1}"', "'{\"a\": 1}'"),
    ],
)
def test_quoting(monkeypatch, word, cmd, powershell):
    monkeypatch.delenv("PROMPT", raising=False)
    assert for_windows(word) == powershell
    monkeypatch.setenv("PROMPT", "$P$G")
    assert for_windows(word) == cmd


def test_a_file_url_keeps_its_drive(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "name", "nt")
        path = path_text("file:///C:/runs/a.pt")
    assert path == "C:/runs/a.pt"


@pytest.mark.parametrize("name", ["mon modèle.pt", "100%25.pt"])
def test_a_file_url_is_decoded(name):
    url = Path(save(weights(), name)).absolute().as_uri()
    assert doctor.inspect(url).files[0].path.endswith(name)
