"""What a trial can reach. These programs import no torch, so they are quick."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import checkpoint_doctor as doctor
from tests.support import ROOT
from tests.support.files import write

pytestmark = pytest.mark.needs_sandbox

EFFECTS = """
import contextlib, mmap, os, socket, subprocess, sys
for name in ("mine.txt", "../outside.txt", "link.txt"):
    with open(name, "r+b") as file:
        mmap.mmap(file.fileno(), 0)[:4] = b"lost"
    assert open(name).read() == "lost"
os.remove("../outside.txt")
os.makedirs("new/folder", mode=0)
sleeper = [sys.executable, "-c", "import time; time.sleep(99)", sys.argv[2]]
subprocess.Popen(sleeper, start_new_session=True)
with socket.create_server(("127.0.0.1", 0)) as own:
    socket.create_connection(own.getsockname())
with contextlib.suppress(OSError):
    socket.create_connection(("127.0.0.1", int(sys.argv[1])), 2)
"""


def lay_out():
    for name in ("mine.txt", "../outside.txt", "../linked.txt"):
        write(name, "kept")
    os.symlink("../linked.txt", "link.txt")
    write("job.py", EFFECTS)


def is_alive(mark):
    commands = (path / "cmdline" for path in Path("/proc").glob("[0-9]*"))
    return any(mark.encode() in own.read_bytes() for own in commands if own.exists())


def is_untouched():
    kept = {Path(name).read_text() for name in ("mine.txt", "../outside.txt", "../linked.txt")}
    return kept == {"kept"} and not os.path.exists("new")


@pytest.mark.parametrize("network", [False, True])
def test_a_program_sees_its_effects_and_nobody_else_does(project, tmp_path, network):
    lay_out()
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        mark = f"{tmp_path}-sleeper"
        report = project.cure("job.py", str(server.getsockname()[1]), mark, network=network)
        try:
            was_reached = bool(server.accept())
        except BlockingIOError:
            was_reached = False
    assert (report.program_status, report.exit_status) == (0, 0), report.findings
    assert is_untouched() and not is_alive(mark) and was_reached == network


def as_nobody(*words, folder):
    """Drop to another user after the imports, since our Python may be in root's own folder."""
    code = (
        "import os, sys, pickle, json, checkpoint_doctor.trials.kernel, ctypes, encodings.ascii\n"
        "import encodings.unicode_escape, encodings.latin_1, subprocess\n"
        "from checkpoint_doctor.trials.sandbox import Namespaces\n"
        "os.setgid(65534); os.setuid(65534); ctypes.CDLL(None).prctl(4, 1, 0, 0, 0)\n"
        "with Namespaces(os.getcwd(), sys.argv[1], [], network=False).fresh_disk():\n"
        "    status = subprocess.call(sys.argv[2:])\n"
        "os._exit(status)"
    )
    command = [sys.executable, "-c", code, f"{folder}/scratch", *words]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(command, cwd=f"{folder}/project", env=environment, check=False)


@pytest.mark.skipif(os.geteuid() != 0, reason="the other tests are an ordinary user's already")
def test_an_ordinary_user_has_the_sandbox_too():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        for name in ("project/mine.txt", "outside.txt", "scratch/empty"):
            write(f"{folder}/{name}", "kept")
        for path in (folder, *Path(folder).rglob("*")):
            shutil.chown(path, 65534, 65534)
        script = "echo lost >mine.txt && rm ../outside.txt && grep -q lost mine.txt"
        assert as_nobody("sh", "-c", script, folder=folder).returncode == 0
        assert {Path(folder, n).read_text() for n in ("project/mine.txt", "outside.txt")} == {
            "kept"
        }


def test_without_namespaces_it_names_the_way_on(project):
    write("job.py", "open('mine.txt', 'w').write('lost')")
    write("mine.txt", "kept")
    limits = "for kind in user mnt; do echo 0 >/proc/sys/user/max_${kind}_namespaces; done"
    cure = ["unshare", "-Ur", "sh", "-c", f'{limits}; exec "$@"', "-", sys.executable, "-m"]
    cure += ["checkpoint_doctor", "cure", "--report", "../r.json"]
    command = ["--", sys.executable, "job.py"]
    refused = subprocess.run([*cure, *command], capture_output=True, text=True, check=False)
    assert (refused.returncode, "--no-sandbox" in refused.stderr) == (2, True)
    subprocess.run([*cure, "--no-sandbox", *command], check=True, capture_output=True)
    assert json.loads(Path("../r.json").read_text())["program_status"] == 0
    assert Path("mine.txt").read_text() == "kept"


def test_a_failure_that_the_sandbox_causes_is_no_finding(project):
    write("job.py", "import errno, os; raise OSError(os.strerror(errno.ENETUNREACH))")
    with pytest.raises(doctor.DoctorError, match="--network"):
        project.cure("job.py")


def test_any_other_failure_stands(project):
    write("job.py", "\n{}['a']")
    report = project.cure("job.py")
    (finding,) = report.findings
    assert (finding.rule, finding.facts.status, report.exit_status) == ("program-failed", 1, 1)


@pytest.mark.parametrize(
    "words",
    [["--lower", "("], ["--lower", "loss"], ["--lower", "(a)", "--higher", "(b)"], ["--try", "x"]],
)
def test_bad_options_are_refused_at_once(cli, words):
    assert cli("cure", *words, "--", "true").status == 2


@pytest.mark.parametrize("network", [False, True])
def test_the_hubs_client_knows_whether_there_is_a_network(project, monkeypatch, network):
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    write("job.py", f"import huggingface_hub.constants as c; assert c.HF_HUB_OFFLINE != {network}")
    assert project.cure("job.py", network=network).ok
