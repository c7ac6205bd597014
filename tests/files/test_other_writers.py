"""What another program saves during `fix`, and what the destination holds already, survives."""

import os
import stat
import sys

import fsspec
import pytest
import torch

import checkpoint_doctor as doctor
from checkpoint_doctor.files import atomic
from checkpoint_doctor.output.write import Writer
from tests.support.files import (
    listing,
    load_sharded,
    read,
    save,
    save_sharded,
    transposed,
    weights,
    write,
)
from tests.support.judge import assert_same_tensors

pytestmark = pytest.mark.skipif(os.name != "posix", reason="replaces open files, and needs modes")
SHARD = "model/pytorch_model-{:05d}-of-00002.bin".format
MOMENTS = [(Writer, "_fill"), (atomic, "publish")]
if sys.platform == "linux":
    MOMENTS.append((atomic, "_swap_at_once"))


def just_before(monkeypatch, moment, *actions):
    """Run one action before each of the first calls."""
    real, pending = getattr(*moment), list(actions)

    def call(*arguments, **options):
        if pending:
            pending.pop(0)()
        return real(*arguments, **options)

    monkeypatch.setattr(*moment, call)


def saving(path, content="newer"):
    return lambda: os.replace(write("next", content), path)


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("backup", [False, True])
@pytest.mark.parametrize(
    ("source", "saved"),
    [
        ("in.pt", "in.pt"),
        ("model", SHARD(1)),
        ("model", SHARD(2)),
        ("model", "model/pytorch_model.bin.index.json"),
    ],
)
def test_a_newer_save_is_never_replaced(monkeypatch, moment, backup, source, saved):
    save(transposed())
    save_sharded(transposed(), suffix=".bin")
    before = listing()
    just_before(monkeypatch, moment, saving(saved))
    with pytest.raises(doctor.DoctorError, match=f"{saved} was changed by another program"):
        doctor.fix(source, in_place=True, backup=backup)
    assert listing() == before | {saved: b"newer"}


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("options", [{"in_place": True}, {"out": "other", "force": True}])
def test_a_file_that_appears_in_the_folder_survives(monkeypatch, moment, options):
    for folder in ("model", "other"):
        save_sharded(transposed(), folder, ".bin")
    new = f"{options.get('out', 'model')}/step2/last.pt"
    just_before(monkeypatch, moment, lambda: write(new, "newer"))
    if moment == MOMENTS[0]:
        assert doctor.fix("model", **options).ok
    else:
        with pytest.raises(doctor.DoctorError, match="another program"):
            doctor.fix("model", **options)
    assert read(new) == b"newer"
    assert sorted(os.listdir()) == ["model", "other"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux swaps names in one step")
@pytest.mark.parametrize(("source", "saved"), [("in.pt", "in.pt"), ("model", SHARD(1))])
def test_a_save_between_the_swap_and_its_undoing_wins(monkeypatch, source, saved):
    save(transposed())
    save_sharded(transposed(), suffix=".bin")
    before = listing()
    just_before(monkeypatch, MOMENTS[-1], saving(saved), saving(saved, "newest"))
    with pytest.raises(doctor.DoctorError, match="another program"):
        doctor.fix(source, in_place=True)
    assert listing() == before | {saved: b"newest"}


def test_a_log_that_grows_is_no_obstacle(monkeypatch):
    save_sharded(transposed(), suffix=".bin")
    with open("model/log.txt", "w", buffering=1) as log:
        just_before(monkeypatch, MOMENTS[-1], lambda: print("one", file=log))
        assert doctor.fix("model", in_place=True).ok
        print("two", file=log)
    assert read("model/log.txt") == b"one\ntwo\n"


@pytest.mark.parametrize(
    ("options", "results"),
    [
        ({"in_place": True, "backup": True}, ["model", "model.bak"]),
        ({"out": "other", "force": True}, ["other"]),
    ],
)
def test_folders_keep_their_modes(options, results):
    save_sharded(transposed(), suffix=".bin")
    modes = {"private/frozen": 0o555, "private": 0o700, "": 0o750}
    write(f"{results[0]}/private/frozen/key", "mine")
    for name, wanted in modes.items():
        os.chmod(f"{results[0]}/{name}", wanted)
    assert doctor.fix("model", **options).ok
    for folder in results:
        assert {name: mode(f"{folder}/{name}") for name in modes} == modes
    assert sorted(os.listdir()) == sorted({"model", *results})


def test_a_copy_of_a_private_file_is_private():
    save_sharded(transposed(), suffix=".bin")
    os.chmod(write("model/private/key", "mine"), 0o600)
    os.chmod("model/private", 0o700)
    doctor.fix("model", "out")
    assert (mode("out/private"), mode("out/private/key")) == (0o700, 0o600)


@pytest.mark.parametrize("remote", [False, True])
def test_force_spares_the_destinations_own_files(tmp_path, remote):
    out = f"memory://{tmp_path.name}" if remote else "out"
    save_sharded(weights())
    names = ("README.md", "config.json", "docs/card.md")
    for name in (*names, "docs/more.md"):
        write(f"model/{name}", "the input's")
    files = fsspec.get_mapper(out)
    files.update(dict.fromkeys(names, b"mine"))
    report = doctor.fix("model", out, force=True)
    assert [files[name] for name in names] == [b"mine"] * 3
    assert files["docs/more.md"] == b"the input's"
    assert any("Left as found" in note and "README.md" in note for note in report.files[0].notes)


def test_a_replaced_models_config_is_set_aside():
    state = {"w": torch.ones(2), "b": torch.ones(3)}
    save_sharded(state, suffix=".bin")
    save_sharded(weights(), "out", ".bin")
    for name in ("config.json", "config.json.bak", "model.pt/notes.txt"):
        write(f"out/{name}", name)
    doctor.fix("model", "out", force=True)
    assert_same_tensors(state, load_sharded("out"))
    found = [read(f"out/config.json{ending}") for ending in ("", ".bak", ".bak1")]
    assert found == [b"{}", b"config.json.bak", b"config.json"]
    assert os.path.exists("out/model.pt/notes.txt")
