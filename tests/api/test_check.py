import os

import pytest

import checkpoint_doctor as doctor
from tests.support.files import save, save_sharded, transposed, weights, write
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
    assert "(2 suppressed)" in result.out
    assert "Did you mean `expanded`?" in cli("check", "repo", "--ignore", "expand").said
