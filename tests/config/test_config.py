import argparse
import codecs
import os
import unicodedata

import pytest
import torch

import checkpoint_doctor as doctor
from tests.support.files import save, save_sharded, transposed, weights, write
from tests.support.judge import problems
from tests.support.models import Classifier, Tagger


def test_it_is_found_by_walking_up_and_flags_win(monkeypatch):
    write("pyproject.toml", '[tool.ckpt-doctor]\nignore = ["non-contiguous"]')
    write("sub/pyproject.toml", "[tool.other]")
    monkeypatch.chdir("sub")
    report = doctor.check(save(transposed()))
    assert (report.ok, report.files[0].suppressed) == (True, 1)
    assert not doctor.check("in.pt", select="non-contiguous").ok
    assert not doctor.check("in.pt", isolated=True).ok

    write("ckpt-doctor.toml", 'fail-on = "error"')
    assert (problems(doctor.check("in.pt")), doctor.check("in.pt").ok) == (["non-contiguous"], True)
    assert not doctor.check("in.pt", fail_on="warning").ok


def test_a_configuration_that_came_with_a_download_is_not_used():
    write("download/ckpt-doctor.toml", 'ignore = ["non-contiguous"]')
    assert not doctor.check(save(transposed(), "download/model.pt")).ok


LEAVES_A_MARK = "open('ran', 'w').close()\n"


@pytest.mark.parametrize(
    ("setting", "flags"),
    [
        ('model = "theirs.py:Net"', []),
        ('model = "theirs:Net"', []),
        ('model = "."', ["--trust-remote-code"]),
        ('[[overrides]]\npath = "*.pt"\nmodel = "theirs.py"', []),
        ('python = "./theirs.py"', ["--model", "torch.nn:Identity"]),
        ('input = ["float32[1]", "x=theirs.py:make"]', ["--model", "torch.nn:Identity"]),
    ],
)
def test_a_configuration_that_was_only_found_runs_no_code(cli, setting, flags):
    os.chmod(write("theirs.py", f"#!/usr/bin/env python3\n{LEAVES_A_MARK}"), 0o755)
    write("ckpt-doctor.toml", setting)
    save(weights())
    result = cli("check", ".", *flags)
    assert (result.status, "--trust-config" in result.err) == (2, True)
    assert cli("inspect", "in.pt").status == cli("fix", "--in", "in.pt", "--dry-run").status == 0
    assert cli("check", ".", "--isolated").status == 0
    assert not os.path.exists("ran")


def test_a_configuration_that_is_trusted_names_the_model(spec):
    model = spec(Tagger())
    write("ckpt-doctor.toml", f'model = "{model}"')
    path = save(Classifier().state_dict())
    for options in ({"trust_config": True}, {"config": "ckpt-doctor.toml"}, {"model": model}):
        assert "missing-key" in problems(doctor.check(path, **options))


PER_PATH = """
exclude = ["scratch"]
[per-path-ignores]
"données/**/*.pt" = ["non-contiguous"]
[per-key-ignores]
"w" = ["expanded"]
"""


@pytest.mark.parametrize(
    "respell",
    [
        str.encode,
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: unicodedata.normalize("NFD", text).encode(),
    ],
)
def test_ignores_apply_per_path_and_per_key_however_the_file_was_saved(respell):
    write("ckpt-doctor.toml", respell(PER_PATH))
    for path in ("données/a.pt", "données/deep/a.pt", "new/a.pt", "new/scratch/a.pt"):
        save(transposed(), path)
    save({"w": torch.ones(1).expand(2), "v": torch.ones(1).expand(2)}, "new/b.pt")
    report = doctor.check(".")
    assert [[f.keys for f in file.findings] for file in report.files] == [
        [],
        [],
        [("w",)],
        [("v",)],
    ]
    assert [file.suppressed for file in report.files] == [1, 1, 0, 1]


def test_each_path_has_its_model_and_only_check_uses_it_unasked(cli, spec, monkeypatch):
    for name, model in (("text", Tagger()), ("images", Classifier())):
        cli("manifest", "--model", spec(model), "--out", f"{name}.json")
        save(Tagger().state_dict(), f"weights/{name}/last.pt")
    write(
        "ckpt-doctor.toml",
        'model = "text.json"\n[[overrides]]\npath = "weights/images"\nmodel = "images.json"',
    )
    monkeypatch.chdir("weights")
    images, text = doctor.check(".").files
    assert (bool(images.findings), text.findings) == (True, ())
    assert doctor.inspect("images/last.pt").files[0].model is None
    assert doctor.fix("images/last.pt", dry_run=True).files[0].model is None
    assert not doctor.inspect("images/last.pt", config="../ckpt-doctor.toml").ok


@pytest.mark.parametrize(
    ("policy", "rules"),
    [
        ('allowed-formats = ["safetensors"]', ["needs-unsafe-load", "disallowed-format"]),
        ('allowed-formats = ["torch"]', ["needs-unsafe-load"]),
        ('allowed-dtypes = ["bf16"]', ["needs-unsafe-load", "disallowed-dtype"]),
        ('max-size = "1KiB"', ["needs-unsafe-load", "too-large"]),
        ("allowed-globals = []", ["needs-unsafe-load", "disallowed-global"]),
        ('allowed-globals = ["argparse.*"]\nmax-size = "1MB"\nallowed-dtypes = ["float32"]', []),
    ],
)
def test_policies(policy, rules):
    write("ckpt-doctor.toml", policy)
    report = doctor.check(save(weights() | {"args": argparse.Namespace()}))
    assert sorted(problems(report)) == sorted(rules)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ignroe = []", "line 4: there is no setting `ignroe`. Did you mean `ignore`?"),
        ('select = ["non-finit"]', "line 4: there is no rule `non-finit`. Did you mean"),
        ('max-size = "big"', "line 4: `max-size` must be a number of bytes"),
        ("exclude = 3", "line 4: `exclude` must be a list of strings"),
        ("version = 2", "line 4: this ckpt-doctor reads version 1 only"),
        ('key = "a"\nkey = "b"\n', "at line 5"),
        ("select = [", "at line 4"),
    ],
)
def test_a_mistake_is_exit_2_with_its_line(cli, line, message):
    write("pyproject.toml", f'[project]\nversion = "1"\n[tool.ckpt-doctor]\n{line}')
    result = cli("check", save(weights()))
    assert (result.status, result.out) == (2, "")
    assert message in result.said
    assert "pyproject.toml" in result.err


def test_a_pattern_for_weight_files_reaches_shards():
    write("ckpt-doctor.toml", '[[overrides]]\npath = "*.safetensors"\nallowed-dtypes = ["half"]')
    save_sharded(weights())
    assert problems(doctor.check("model")) == ["disallowed-dtype"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("pyproject.toml", "[tool.checkpoint-doctor]", "line 1: the table is called"),
        ("ckpt-doctor.toml", "max-size = 1\n[tool.ckpt-doctor]", "line 1: `max-size` is outside"),
        ("ckpt-doctor.toml", '# "ignore" some\n\nignore = 5', "line 3"),
    ],
)
def test_no_setting_is_silently_dropped(name, text, message):
    write(name, text)
    with pytest.raises(doctor.DoctorError, match=message):
        doctor.check(save(weights()))


def test_a_path_may_be_absolute_or_name_an_index(tmp_path):
    index = save_sharded(transposed(), suffix=".bin")
    save(transposed(), "scratch/old.pt")
    write(
        "ckpt-doctor.toml",
        f"exclude = ['{tmp_path / 'scratch'}']\n[per-path-ignores]\n'{index}' = ['non-contiguous']",
    )
    (file,) = doctor.check(".").files
    assert (file.findings, file.suppressed) == ((), 1)
