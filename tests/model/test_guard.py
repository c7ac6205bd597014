"""Building a model changes no file, and leaves no process behind."""

import errno
import os
import re
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import checkpoint_doctor as doctor
from checkpoint_doctor.model.spec import parse_spec
from checkpoint_doctor.model.worker import Worker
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


def has_landlock():
    ask = "from checkpoint_doctor.probe.guard.landlock import confine; exit(confine([]))"
    return bool(subprocess.run([sys.executable, "-c", ask], check=False).returncode)


def test_the_kernel_stops_what_python_cannot_see():
    if not has_landlock():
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


ASKS = """
import contextlib, ctypes, socket, subprocess, sys, torch
CONNECT = "import socket, sys; link = socket.create_connection(('127.0.0.1', {port}))"
CONNECT += "; link.send(sys.argv[1].encode())"
kept_open = None
with contextlib.suppress(OSError):
    kept_open = socket.create_connection(("127.0.0.1", {port}))

class Net(torch.nn.Module):
    def __init__(self, name="given", width=2):
        super().__init__()
        word = f"<{{name}} {{width}}>"
        with contextlib.suppress(OSError, AttributeError):
            kept_open.send(word.encode())
        with contextlib.suppress(OSError):
            socket.create_connection(("127.0.0.1", {port})).send(word.encode())
        if width == 5:
            subprocess.run([sys.executable, "-S", "-c", CONNECT, word], capture_output=True)
            assert sys.platform != "linux" or ctypes.CDLL(None).socket(2, 2, 0) == -1
        with open({cache!r}, "a") as file:
            file.write(word)
        self.fc = torch.nn.Linear(width, 3)
"""


def heard_by(server):
    server.setblocking(False)
    words = b""
    with suppress(BlockingIOError):
        while True:
            with server.accept()[0] as connection:
                connection.setblocking(True)
                words += b"".join(iter(partial(connection.recv, 4096), b""))
    return set(re.findall("<.*?>", words.decode()))


def test_only_the_given_arguments_reach_a_network_or_a_cache(tmp_path_factory, monkeypatch):
    cache = tmp_path_factory.mktemp("cache") / "built.txt"
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache.parent))
    save({"model": nn.Linear(5, 3).state_dict(prefix="fc."), "args": {"name": "unreleased"}})
    with socket.create_server(("127.0.0.1", 0), backlog=1000) as server:
        write("net.py", ASKS.format(port=server.getsockname()[1], cache=str(cache)))
        report = doctor.inspect("in.pt", model="net.py:Net")
        assert heard_by(server) == {"<given 2>"}
    assert set(re.findall("<.*?>", cache.read_text())) == {"<given 2>"}
    assert report.files[0].model_args["width"] == 5


def test_without_the_kernel_python_refuses_sockets_and_programs():
    code = """
import socket, subprocess, sys
from checkpoint_doctor.probe.guard import network
server = socket.create_server(("127.0.0.1", 0))
network._CPUS.clear()
network.go_offline()
for reach in (
    lambda: socket.socket().connect(server.getsockname()),
    lambda: socket.getaddrinfo("localhost", 0),
    lambda: subprocess.run([sys.executable, "-c", ""]),
):
    try:
        reach()
    except OSError:
        print("refused")
"""
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"refused"] * 3


@pytest.mark.parametrize("home", ["env", "cache/poetry/env"])
def test_libraries_get_their_bytecode_and_no_other_change(home, monkeypatch):
    code = """
import ctypes, os, sys, time
from checkpoint_doctor.probe.guard import install
packages = os.path.abspath(sys.argv[1])
install.library_folders = lambda: [packages]
install.guard_files("scratch")
open(f"{packages}/library.py", "w").close()
os.remove(f"{packages}/other.py")
ctypes.CDLL(None).unlink(f"{packages}/native.py".encode())
open("cache/torch/download", "w").close()
sys.path.insert(0, packages)
import library
while not any(name.endswith(".pyc") for _, _, names in os.walk(packages) for name in names):
    time.sleep(0.01)
"""
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("cache"))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    packages, names = Path(home, "site-packages"), ["library.py", "other.py", "native.py"]
    for name in names:
        write(packages / name, "x = 1")
    os.mkdir("scratch")
    subprocess.run([sys.executable, "-c", code, packages], check=True, timeout=60)
    assert {(packages / name).read_text() for name in names[: 2 + has_landlock()]} == {"x = 1"}
    assert os.path.exists("cache/torch/download")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the cap")
def test_a_guessed_build_cannot_take_much_memory():
    code = "def make(size):\n    numpy.empty(size, 'uint8')\n    return torch.nn.Linear(2, 2)"
    write("net.py", f"import numpy, torch\n{code}")
    spec = replace(parse_spec("net.py:make"), offline=True)
    with closing(Worker(spec)) as worker:
        small, large = (
            worker.ask("outline", spec=spec.as_request() | {"arguments": {"size": size}})
            for size in (1 << 30, 3 << 30)
        )
    assert "shapes" in small and "MemoryError" in large["error"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs seccomp")
def test_a_local_socket_can_be_made_and_cannot_connect():
    code = """
import socket
from checkpoint_doctor.probe.guard.network import go_offline
server = socket.create_server("local", family=socket.AF_UNIX)
go_offline()
print(socket.socket(socket.AF_UNIX).connect_ex("local"))
"""
    assert int(subprocess.check_output([sys.executable, "-c", code])) == errno.ENETUNREACH
