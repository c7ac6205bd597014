"""Building a model changes no file, and leaves no process behind."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import checkpoint_doctor as doctor
from checkpoint_doctor.probe.guard.overlay import Overlay
from tests.support import process
from tests.support.files import save, write
from tests.support.judge import notes

CARELESS = """
import glob, logging, os, pathlib, shutil, sqlite3, subprocess, tarfile, tempfile
import h5py, numpy, safetensors.torch, torch
import neighbour

def make():
    one = {"a": torch.ones(1, device="cpu")}
    torch.save(one, "runs/model.pt")
    assert list(torch.load("runs/model.pt", mmap=True)) == ["a"]
    torch.save(one, f=pathlib.Path("runs/é.pt"))
    safetensors.torch.save_file(one, "runs/log.txt")
    assert list(safetensors.torch.load_file("runs/log.txt")) == ["a"]
    torch.jit.script(torch.nn.ReLU()).save("runs/log.txt")
    torch.jit.load("runs/log.txt")
    numpy.save("runs/array", numpy.arange(3))
    assert numpy.load("runs/array.npy").sum() == 3
    with h5py.File("runs/log.txt", "w") as file:
        file["x"] = 5
    assert h5py.File("runs/log.txt")["x"][()] == 5
    with sqlite3.connect("runs.db") as base:
        base.execute("insert into runs values (2)")
    assert base.execute("select sum(n) from runs").fetchone() == (3,)

    with open("notes.txt", "a") as file:
        file.write(" more")
    assert pathlib.Path("link.txt").read_text() == "kept more"
    os.close(os.open("link.txt", os.O_WRONLY | os.O_TRUNC))
    assert os.path.getsize("notes.txt") == 0
    os.chmod("neighbour.py", 0o400)
    pathlib.Path("neighbour.py").touch()
    logging.FileHandler("train.log").close()
    tarfile.open("code.tar", "w").close()
    shutil.copytree("runs", "backup")
    shutil.move("runs", "old")
    assert "old/model.pt" in glob.glob("old/*") and not os.path.exists("runs")
    shutil.rmtree("old")
    os.makedirs("runs/new")
    assert os.listdir("runs") == ["new"]
    with tempfile.NamedTemporaryFile(delete=False) as file:
        os.replace(file.name, "notes.txt")
    with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as file:
        file.write("new")
    os.replace(file.name, "notes.txt")
    assert open("notes.txt").read() == "new"
    pathlib.Path("notes.txt").unlink()
    assert os.system("rm notes.txt") == 0
    subprocess.check_call(["rm", "-r", "runs"])
    return torch.nn.Linear(int(subprocess.check_output(["echo", "8"])), 3)
"""


def snapshot():
    return {
        path: (path.is_file() and path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns)
        for path in Path().rglob("*")
    }


def test_writes_are_diverted_and_can_be_read_back(monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    for name, text in {"train.py": CARELESS, "neighbour.py": "", "runs/log.txt": "90"}.items():
        write(name, text)
    write("notes.txt", "kept")
    os.symlink("notes.txt", "link.txt")
    with closing(sqlite3.connect("runs.db")) as base:
        base.executescript("create table runs (n); insert into runs values (1)")
    save(nn.Linear(8, 3).state_dict(), "runs/model.pt")
    before = snapshot()
    report = doctor.inspect("runs/model.pt", model="train.py:make")
    assert snapshot() == before
    assert not report.findings
    assert "tried to write or remove runs/model.pt" in notes(report)
    assert "`rm -r runs`" in notes(report)


def test_the_kernel_stops_what_python_cannot_see():
    ask = "from checkpoint_doctor.probe.guard.landlock import confine; exit(confine([]))"
    if not subprocess.run([sys.executable, "-c", ask], check=False).returncode:
        pytest.skip("this kernel has no Landlock")
    write(
        "net.py",
        "import ctypes, subprocess, torch\ndef make():\n    ctypes.CDLL(None).unlink(b'in.pt')\n"
        "    subprocess.getoutput('echo > in.pt')\n    return torch.nn.Linear(2, 2)\n",
    )
    save(nn.Linear(2, 2).state_dict())
    before = snapshot()
    assert doctor.inspect("in.pt", model="net.py:make").ok
    assert snapshot() == before


_NAMES = st.sampled_from(["a", "b", "d", "e", "d/a", "d/c", "e/a"])


@given(st.lists(st.tuples(st.sampled_from(["add", "mkdir", "remove", "rename"]), _NAMES, _NAMES)))
def test_the_overlay_shows_what_a_real_disk_would(tmp_path_factory, steps):
    top = tmp_path_factory.mktemp("overlay")
    real, guarded = top / "real", top / "guarded"
    for folder in (real, guarded):
        write(folder / "a", "1")
        write(folder / "d/a", "2")
    overlay = Overlay(str(top / "scratch"), [])

    def seen(path):
        actual = Path(overlay.for_reading(str(path)))
        if actual.is_file():
            return actual.read_text()
        return {name: seen(path / name) for name in overlay.layers(str(path))}

    def held(path):
        return path.read_text() if path.is_file() else {p.name: held(p) for p in path.iterdir()}

    def add(path):
        with open(path, "a") as file:
            file.write("+")

    for action, name, other in steps:
        mine, theirs = real / name, str(guarded / name)
        try:
            if action == "rename":
                mine.rename(real / other)
            else:
                {"add": add, "mkdir": os.mkdir, "remove": os.remove}[action](mine)
        except OSError:
            continue
        if action == "add":
            add(overlay.for_writing(theirs, keep=True))
        elif action == "rename":
            overlay.rename(theirs, str(guarded / other))
        else:
            {"mkdir": overlay.make_folder, "remove": overlay.remove}[action](theirs)
        assert seen(guarded) == held(real)
    assert held(guarded) == {"a": "1", "d": {"a": "2"}}


def test_a_model_that_hangs_is_given_up_with_its_line(cli):
    write("nét.py", "import re\ndef make():\n    re.match('(a+)+b', 'a' * 99)\n")
    result = cli("inspect", save({}), "--model", "nét.py:make", "--model-timeout", "1")
    assert result.status == 2
    assert "still running at nét.py:3 after 1 second" in result.said


FORKS = """
import os, time
def make():
    if os.fork():
        print("forked", flush=True)
        {then}
    time.sleep(100)
"""


def test_a_forked_child_neither_hides_a_crash_nor_lives_on():
    write("net.py", FORKS.format(then="os._exit(5)"))
    started = subprocess.Popen(
        [*process.COMMAND, "inspect", save({}), "--model", "net.py:make"], stderr=subprocess.PIPE
    )
    # This returns only once every process that holds stderr has ended.
    assert b"exited with status 5" in b" ".join(started.communicate(timeout=90)[1].split())


def test_the_worker_and_its_children_end_with_a_killed_doctor(tmp_path, monkeypatch):
    write("net.py", FORKS.format(then="pass"))
    os.mkdir("tmp")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    started = subprocess.Popen(
        [*process.COMMAND, "inspect", save({}), "--model", "net.py:make"], stderr=subprocess.PIPE
    )
    assert started.stderr.readline() == b"forked\n"
    started.kill()
    started.communicate(timeout=60)
    assert not list(Path("tmp").glob("*/*"))
