import gzip
import os

import numpy as np
import pytest
import torch

import checkpoint_doctor as doctor
from tests.support.files import read, save, save_sharded, transposed, weights, write, write_zip
from tests.support.judge import problems


def paths(report):
    return [file.path.replace(os.sep, "/") for file in report.files]


@pytest.fixture(autouse=True)
def _repository(_empty_folder):
    save(weights(), "repo/b/good.pt")
    save(transposed(), "repo/a é/odd.ckpt")
    save(weights(), "repo/no_suffix")
    save_sharded(weights(), "repo/sharded")
    write("repo/model.pt", "version https://git-lfs.github.com/spec/v1\nsize 9\n")
    for other in ("README.md", "train.py", "tokens.bin", "data.dat", "env/pyvenv.cfg"):
        write(f"repo/{other}", "something else")
    for hidden in (".git/lfs/x.pt", "env/lib/easy-install.pth", ".venv/x.pt"):
        write(f"repo/{hidden}", "import os")


def test_every_checkpoint_is_listed_once_in_order_and_nothing_else():
    report = doctor.check(
        ["repo", "repo/b/good.pt", "repo/sharded/model-00001-of-00003.safetensors"]
    )
    assert paths(report) == [
        "repo/a é/odd.ckpt",
        "repo/b/good.pt",
        "repo/model.pt",
        "repo/no_suffix",
        "repo/sharded",
    ]
    assert problems(report) == ["non-contiguous", "not-a-checkpoint"]
    assert doctor.check("repo", jobs=1) == doctor.check("repo", jobs=4)


def test_globs_and_exclusions():
    assert paths(doctor.check("repo/**/*.ckpt")) == ["repo/a é/odd.ckpt"]
    assert doctor.check("repo", exclude=["*.ckpt", "repo/model.pt"]).ok
    assert not doctor.check("repo/model.pt", exclude="model.pt").ok
    assert doctor.check("repo/model.pt", exclude="model.pt", force_exclude=True).files == ()


@pytest.mark.parametrize("path", ["repo/env", "repo/*.safetensors", "repo/gone.pt"])
def test_checking_nothing_is_no_pass(cli, path):
    os.remove("repo/env/lib/easy-install.pth")
    result = cli("check", path)
    assert (result.status, result.out) == (2, "")
    assert path in result.err


def test_a_file_that_cannot_be_read_fails_without_stopping_the_others():
    os.symlink("gone", "repo/b/broken.safetensors")
    report = doctor.check("repo/b")
    assert paths(report) == ["repo/b/broken.safetensors", "repo/b/good.pt"]
    assert problems(report) == ["unreadable"]


@pytest.mark.parametrize(
    ("level", "status"), [("warning", 1), ("error", 0), ("never", 0), ("x", 2)]
)
def test_fail_on_sets_the_exit_status(cli, level, status):
    assert cli("check", "repo/a é", "--fail-on", level).status == status


def test_suppressed_findings_are_counted_aloud(cli):
    result = cli("check", "repo", "--select", "non-finite,expanded")
    assert result.status == 0
    files = doctor.check("repo", select="non-finite,expanded").files
    assert sum(file.suppressed for file in files) == 2 and "(2 " in result.out
    assert "Did you mean `expanded`?" in cli("check", "repo", "--ignore", "expand").said


def test_shards_without_an_index_are_one_checkpoint_beside_a_trainers_files():
    os.remove("repo/sharded/model.safetensors.index.json")
    os.remove("repo/sharded/model-00002-of-00003.safetensors")
    save({"lr": 1}, "repo/sharded/scheduler.pt")
    report = doctor.check("repo/sharded")
    assert [(file.path, file.side_files) for file in report.files] == [
        ("repo/sharded", ("scheduler.pt",)),
        ("repo/sharded/scheduler.pt", ()),
    ]
    assert problems(report) == ["shard-index"]


def test_a_trainers_own_state_is_not_held_to_the_model(cli):
    cli("manifest", "repo/sharded", "--out", "net.json")
    save({"state": {}, "param_groups": []}, "repo/sharded/optimizer.pt")
    assert doctor.check("repo/sharded", model="net.json").ok


def test_weights_under_other_names_are_not_skipped():
    pointer, whole = read("repo/model.pt"), read("repo/b/good.pt")
    names = ["checkpoint", "model.ckpt-100", "model.ckpt.gz", "model.pkl", "model.zip"]
    for name, content in zip(
        names, [pointer, pointer, gzip.compress(whole), b"", b""], strict=True
    ):
        write(f"odd/{name}", content)
    write_zip("odd/model.zip", {"last.pt": whole})
    write("odd/tokenizer.model", pointer)
    assert paths(doctor.check("odd")) == [f"odd/{name}" for name in names]


def test_ordinary_folders_are_not_taken_for_checkpoints():
    for name in ("data.pkl", "data/rows.csv", ".metadata/log.txt"):
        write(f"repo/b/{name}", "text")
    assert paths(doctor.check("repo/b")) == ["repo/b/good.pt"]


def test_shards_in_a_subfolder_belong_to_the_index_above():
    index = "model.safetensors.index.json"
    write(
        f"repo/{index}", read(f"repo/sharded/{index}").replace(b': "model-', b': "sharded/model-')
    )
    os.remove(f"repo/sharded/{index}")
    assert "shard-index" not in problems(doctor.check("repo"))


def test_broken_weights_are_told_from_other_tools_files():
    failing = {
        "flux.sft": read("repo/model.pt"),
        "license_plate.bin": read("repo/b/good.pt")[:900],
        "model.pkl": bytes(5000),
        "model.zip": b"PK\3\4" + bytes(50),
        "weights.pkl": b'{"error": "Entry not found"}',
    }
    others = ("LICENSE-2.0", "README.en", "openvino_model.bin", "net.mlpackage/Data/weight.bin")
    for name, content in (failing | dict.fromkeys(others, bytes(range(256)))).items():
        write(f"odd/{name}", content)
    report = doctor.check("odd")
    assert paths(report) == [f"odd/{name}" for name in failing]
    assert all(file.findings for file in report.files)
    assert doctor.check(["repo/b/good.pt", "odd/LICENSE-2.0", "odd/README.en"]).ok


def test_a_glob_enters_an_environment_only_if_it_names_it():
    assert paths(doctor.check("repo/**/*.p*")) == ["repo/b/good.pt", "repo/model.pt"]
    assert paths(doctor.check("repo/env/**/*.pth")) == ["repo/env/lib/easy-install.pth"]


@pytest.fixture
def results():
    gap = np.array([1.0, np.nan])
    os.mkdir("repo/b/results")
    np.savez("repo/b/results/model_scores.npz", z=gap, bias=gap)
    np.save("repo/b/results/states.npy", np.array([{"a": 1}], dtype=object))
    return "repo/b/results"


@pytest.mark.parametrize("name", ["text", "markdown", "github", "junit"])
def test_data_files_are_counted_and_not_judged(cli, results, name):
    result = cli("check", "repo/b", "--format", name)
    assert (result.status, "2 NumPy data files" in result.said) == (0, True)
    assert "no checkpoint here" in cli("check", results).said
    assert len(cli("check", results, "--format", "json").json["data_files"]) == 2


def test_a_data_file_that_is_named_is_judged(results):
    for named in (f"{results}/model_scores.npz", f"{results}/*.npz"):
        report = doctor.check(["repo/b", named])
        assert (problems(report), len(report.data_files)) == (["non-finite"], 1)


def test_a_data_file_that_a_model_or_a_setting_covers_is_judged(cli, results):
    cli("manifest", "repo/b/good.pt", "--out", "net.json")
    assert len(doctor.check(results, model="net.json").files) == 2
    write("ckpt-doctor.toml", '[[overrides]]\npath = "*.npz"\nignore = ["all-zero"]\n')
    assert paths(doctor.check(results)) == [f"{results}/model_scores.npz"]


def test_sidecars_are_skipped_wherever_they_turn_up():
    before = doctor.check("repo/sharded")
    for name in [*os.listdir("repo/sharded"), "__0_0.distcp"]:
        write(f"repo/sharded/._{name}", b"\0\5\x16\7Mac OS X")
    everything = [f"repo/sharded/{name}" for name in os.listdir("repo/sharded")]
    assert doctor.check("repo/sharded") == doctor.check(everything) == before
    assert doctor.inspect("repo/sharded").files[0].notes == before.files[0].notes


def test_paths_are_in_natural_order():
    names = ["run/step9.pt", "run/step70/a.pt", "run/step100/a.pt", "run-2/step1.pt"]
    for name in names:
        save(weights(1), f"runs/{name}")
    assert paths(doctor.check("runs")) == [f"runs/{name}" for name in names]


def test_a_finding_that_many_files_share_is_printed_once(cli):
    for step in range(25):
        save({"w": torch.ones(2, step + 2).t()}, f"runs/step{step}.pt")
    save({"w": torch.full((2, 3), torch.nan).t()}, "runs/step25.pt")
    for name in ("text", "markdown"):
        said = cli("check", "runs", "--format", name).said
        assert (said.count("non-contiguous"), said.count("non-finite")) == (1, 1)
        for part in ("step9.pt, runs/step10.pt", "and 6 more", "step25.pt", "the first file's"):
            assert part in said
    for name in ("json", "github", "junit", "sarif"):
        assert cli("check", "runs", "--format", name).out.count("non-contiguous") >= 26


def test_a_file_is_checked_in_a_folder_that_cannot_be_listed(monkeypatch):
    def refuse(_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(os, "listdir", refuse)
    assert paths(doctor.check(["repo/b/good.pt", "repo/no_suffix"])) == [
        "repo/b/good.pt",
        "repo/no_suffix",
    ]
