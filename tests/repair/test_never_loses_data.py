"""Whatever goes wrong during `fix`, the input and any earlier output stay whole."""

import errno
import os
import shutil
import signal
import stat
import sys

import pytest
import torch

import checkpoint_doctor as doctor
from checkpoint_doctor.diagnosis import outcome
from checkpoint_doctor.files import atomic
from checkpoint_doctor.files.side_output import SideOutput
from checkpoint_doctor.files.sink import Sink
from checkpoint_doctor.values.numpy_engine import NumpyEngine
from tests.support import process
from tests.support.files import listing, load_sharded, read, save, save_sharded, transposed, write
from tests.support.judge import assert_same, assert_same_tensors

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals, links or modes")


@pytest.fixture
def before():
    save(transposed())
    write("out.pt", "an earlier output")
    return listing()


def refused(message, *arguments, **options):
    with pytest.raises(doctor.DoctorError, match=message):
        doctor.fix(*arguments, **options)


def test_nothing_is_overwritten_unasked(before):
    refused("--force", "in.pt", "out.pt")
    refused("one of --out PATH, --in-place and --dry-run", "in.pt")
    refused("folder does not exist", "in.pt", "nowhere/out.pt")
    assert listing() == before


@posix_only
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_in_and_out_may_not_be_one_file_through_a_link(before, link):
    link("in.pt", "link.pt")
    refused("same file", "in.pt", "link.pt", force=True)
    assert read("in.pt") == before["in.pt"]


@posix_only
def test_a_link_is_replaced_and_never_written_through(before):
    os.symlink("in.pt", "source.pt")
    os.symlink("out.pt", "target.pt")
    assert doctor.fix("in.pt", "target.pt", force=True).ok
    assert doctor.fix("source.pt", in_place=True).ok
    assert {name: read(name) for name in before} == before
    assert torch.load("source.pt")["w"].is_contiguous()


@posix_only
def test_in_place_keeps_the_mode_and_a_backup(before):
    os.chmod("in.pt", 0o440)
    doctor.fix("in.pt", in_place=True, backup=True)
    assert stat.S_IMODE(os.stat("in.pt").st_mode) == 0o440
    assert read("in.pt.bak") == before["in.pt"]
    assert_same(torch.load("in.pt.bak"), torch.load("in.pt"))
    second = read("in.pt")
    report = doctor.fix("in.pt", in_place=True, backup=True, dtype="float16")
    assert (read("in.pt.bak"), read("in.pt.bak1")) == (before["in.pt"], second)
    assert "in.pt.bak1" in " ".join(report.files[0].notes)


def folder_to_repair():
    save_sharded({"a": torch.randn(20, 30).t(), "b": torch.randn(600)}, suffix=".bin")
    write("model/notes.txt", "mine")
    os.symlink(os.path.abspath(write("blob", "linked")), "model/vocab.txt")
    return listing("model")


@posix_only
@pytest.mark.parametrize("options", [{"in_place": True, "backup": True}, {"out": "model.bak"}])
def test_no_later_save_reaches_the_other_folder(options):
    folder_to_repair()
    doctor.fix("model", **options)
    kept = listing("model.bak")
    for name in os.listdir("model"):
        with open(f"model/{name}", "wb") as file:
            file.write(b"a later save")
    assert listing("model.bak") == kept and kept["notes.txt"] == b"mine"


@posix_only
def test_a_full_disk_leaves_no_part_of_a_backup(monkeypatch):
    original = folder_to_repair()

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfileobj", full)
        with pytest.raises(doctor.DoctorError, match="No space"):
            doctor.fix("model", in_place=True, backup=True)
    assert sorted(os.listdir()) == ["blob", "model"] and listing("model") == original
    doctor.fix("model", in_place=True, backup=True)
    assert listing("model.bak") == original


@pytest.mark.parametrize(
    "command",
    [
        "fix --in model --dry-run --dtype float16 --save-recipe model/pytorch_model.bin.index.json",
        "fix --in model --dry-run --dtype float16 --save-recipe model/notes.txt",
        "fix --in model --dry-run --recipe r.toml --save-recipe r.toml",
        "fix --in in.pt --recipe r.toml --to torch --out r.toml",
        "fix --in in.pt --model net.json --to torch --out net.json",
        "manifest model --out model/pytorch_model.bin.index.json",
        "manifest model/pytorch_model.bin.index.json --out model/notes.txt",
    ],
)
def test_no_output_replaces_an_input(cli, command):
    save_sharded({"w": torch.ones(2)}, suffix=".bin")
    write("model/notes.txt", "mine")
    doctor.fix(save({"w": torch.ones(2)}), dry_run=True, dtype="float16", save_recipe="r.toml")
    cli("manifest", "in.pt", "--out", "net.json")
    original = listing()
    assert cli(*command.split(), "--force").status == 2
    assert listing() == original


def test_a_side_output_spares_what_was_saved_since_it_was_checked():
    output = SideOutput.checked("--report", "late.pt", "a report", b"{")
    saved = read(save({"w": torch.ones(2)}, "late.pt"))
    with pytest.raises(doctor.DoctorError):
        output.write(b"{}")
    assert read("late.pt") == saved


def test_free_space_is_checked_before_writing(before, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    refused("has 100 B free", "in.pt", "out.pt", force=True)
    assert listing() == before


@posix_only
def test_a_disk_that_fills_up_midway(before):
    cap = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))"
    result = process.run("fix", "--in", "in.pt", "--out", "out.pt", "--force", setup=cap)
    assert result.returncode == 2
    assert "out.pt could not be written" in result.stderr
    assert listing() == before


@pytest.mark.parametrize(
    ("call", "code"), [("fsync", errno.EIO), ("replace", errno.EBUSY), ("open", errno.EROFS)]
)
def test_a_failing_sync_rename_or_read_only_folder(before, monkeypatch, call, code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patch:
        patch.setattr(os, call, fail)
        refused(os.strerror(code), "in.pt", "out.pt", force=True)
    assert listing() == before


def test_the_output_is_synced_before_it_gets_its_name(before, monkeypatch):
    calls = []
    for name in ("fsync", "replace", "pwrite"):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda *a, n=name, r=real: calls.append(n) or r(*a))
    doctor.fix("in.pt", "out.pt", force=True)
    assert calls[-3:] == ["fsync", "replace", "fsync"]


def signal_at(number, count):
    """Python that makes a process signal itself at its Nth step of writing."""
    return f"""
import itertools, os, sys
steps = itertools.count(1)
def interrupting(real):
    def call(*arguments):
        if next(steps) == {count}:
            os.kill(os.getpid(), {number})
        return real(*arguments)
    return call
for name in ("ftruncate", "pwrite", "fsync", "replace", "link", "chmod", "rmdir"):
    setattr(os, name, interrupting(getattr(os, name)))
"""


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP", "SIGTERM", "SIGKILL"])
def test_a_signal_at_any_step_leaves_the_old_output_or_the_new(before, name):
    doctor.fix("in.pt", "whole.pt")
    for count in range(1, 99, 2):
        write("out.pt", before["out.pt"])
        setup = signal_at(getattr(signal, name), count)
        result = process.run("fix", "--in", "in.pt", "--out", "out.pt", "--force", setup=setup)
        assert read("in.pt") == before["in.pt"]
        assert read("out.pt") in (before["out.pt"], read("whole.pt"))
        if result.returncode == 0:
            break
        if name != "SIGKILL":
            assert (result.returncode, "Traceback" in result.stderr) == (130, False)
            assert sorted(os.listdir()) == ["in.pt", "out.pt", "whole.pt"]
    assert 10 < count < 90


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux swaps folders in one step")
def test_a_kill_at_any_step_leaves_a_folder_all_old_or_all_new():
    state, outcomes = {"a": torch.randn(3, 2).t(), "b": torch.randn(3, 2).t()}, set()
    for count in range(1, 999, 4):
        save_sharded(state, f"{count}/model", ".bin")
        setup = signal_at(signal.SIGKILL, count)
        result = process.run("fix", "--in", f"{count}/model", "--in-place", setup=setup)
        found = load_sharded(f"{count}/model")
        assert_same_tensors(state, found)
        outcomes.add(tuple(tensor.is_contiguous() for tensor in found.values()))
        if result.returncode == 0:
            break
    assert outcomes == {(False, False), (True, True)}


def during_the_proof(monkeypatch, action):
    real = outcome.departures_from_plan
    monkeypatch.setattr(outcome, "departures_from_plan", lambda *given: (action(), real(*given))[1])


def test_an_input_that_changes_while_it_is_read(before, monkeypatch):
    during_the_proof(monkeypatch, lambda: write("in.pt", before["in.pt"] + b"more"))
    refused("changed while it was being read", "in.pt", in_place=True)
    assert listing() == before | {"in.pt": before["in.pt"] + b"more"}


def test_an_output_that_appears_meanwhile_is_not_replaced(before, monkeypatch):
    during_the_proof(monkeypatch, lambda: write("new.pt", "someone else's"))
    refused("appeared while", "in.pt", "new.pt")
    assert read("new.pt") == b"someone else's"


@pytest.mark.parametrize("out", ["new.pt", "new.safetensors"])
def test_verification_catches_a_disk_that_writes_wrong_bytes(before, monkeypatch, out):
    real, payload = Sink.put, torch.load("in.pt")["b"].numpy().tobytes()
    monkeypatch.setattr(Sink, "copy_in_kernel", lambda *_: False)
    monkeypatch.setattr(
        Sink,
        "put",
        lambda own, at, data: real(own, at, data[::-1].tobytes() if data == payload else data),
    )
    refused("failed verification", "in.pt", out)
    assert listing() == before


def test_verification_catches_a_kernel_that_makes_wrong_values(before, monkeypatch):
    def forget_the_strides(_engine, target, source, *_):
        target[...] = source.ravel("K").reshape(target.shape)

    monkeypatch.setattr(NumpyEngine, "transfer", forget_the_strides)
    refused("failed verification.*w has another value", "in.pt", "new.pt")
    assert listing() == before


def test_a_system_without_linuxs_calls_writes_the_same(monkeypatch):
    state = {"w": torch.randn(600, 500).t(), "b": torch.randn(400_000)}
    save_sharded(state, suffix=".bin")
    doctor.fix("model", "usual")

    def unsupported(*_):
        raise OSError(errno.ENOTSUP, "not supported")

    for name in ("preadv", "pwrite", "copy_file_range", "sched_getaffinity", "chown"):
        monkeypatch.delattr(os, name, raising=False)
    monkeypatch.setattr(os, "link", unsupported)
    monkeypatch.setattr(atomic.sys, "platform", "elsewhere")
    assert doctor.fix("model", in_place=True).ok
    assert doctor.fix("model", "merged.pt").ok
    assert listing("model") == listing("usual")
    assert sorted(os.listdir()) == ["merged.pt", "model", "usual"]


def test_force_keeps_the_weights_that_no_file_of_the_same_name_replaces():
    save({"a": torch.ones(100), "b": torch.ones(100)})
    os.mkdir("out")
    doctor.fix("in.pt", "out/model.safetensors")
    doctor.fix("in.pt", "out/other.safetensors")
    old = read("out/model.safetensors")
    options = {"to": "safetensors", "max_shard_size": 400, "force": True}
    for dry_run in (True, False):
        said = " ".join(doctor.fix("in.pt", "out", dry_run=dry_run, **options).files[0].notes)
        assert os.path.join("out", "model.safetensors.bak") in said
        assert os.path.exists("out/model.safetensors") == dry_run
    assert os.path.exists("out/other.safetensors")
    assert read("out/model.safetensors.bak") == old
    shards = listing("out")
    assert "--force" not in " ".join(doctor.fix("in.pt", "out", **options).files[0].notes)
    assert listing("out") == shards
    doctor.fix("in.pt", "out", **options | {"max_shard_size": 4000})
    assert set(listing("out").values()) >= set(shards.values())
