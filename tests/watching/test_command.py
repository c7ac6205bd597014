"""`ckpt-doctor run` round real processes. Those that import torch are few, since each is slow."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import torch

import checkpoint_doctor as doctor
from tests.support import ROOT
from tests.support.files import write

RUN = [sys.executable, "-m", "checkpoint_doctor", "run"]
UNCHANGED = """
import io, pickle, sys, warnings, torch
torch.manual_seed(0)
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.a = torch.nn.MultiheadAttention(4, 1, batch_first=True)
        self.register_buffer("seen", torch.zeros(()))
    def forward(self, x):
        self.seen = self.seen + 1
        return self.a(x, x, x)[0].permute(1, 0, 2).reshape(-1).view(2, -1).t()
net, x = Net().eval(), torch.randn(2, 3, 4)
torch.save(net.state_dict(), "w.pt")
net.load_state_dict(torch.load("w.pt"))
print(hash(tuple(open("w.pt", "rb").read())), sys.stdin.read(), sys.path[1:], sorted(vars(net)))
with torch.no_grad():
    for made in (net, torch.jit.script(net), torch.compile(net, backend="eager", fullgraph=True)):
        print(made(x).tolist())
print(torch.rand(1), pickle.loads(pickle.dumps(torch.load)) is torch.load, torch.Tensor.view)
try:
    x.transpose(0, 1).view(-1)
except RuntimeError:
    pass
torch.nn.Linear(1, 1).load_state_dict({})
"""


def test_watching_changes_nothing():
    write("job.py", UNCHANGED)
    options = {"input": "typed", "capture_output": True, "text": True}
    alone = subprocess.run([sys.executable, "job.py"], check=False, **options)
    watched = subprocess.run(
        [*RUN, "--report", "r.json", sys.executable, "job.py"], check=False, **options
    )
    assert "Missing key(s)" in alone.stderr
    assert (watched.returncode, watched.stdout) == (alone.returncode, alone.stdout)
    assert watched.stderr.startswith(alone.stderr)
    report = json.loads(Path("r.json").read_text())
    jsonschema.validate(report, json.loads((ROOT / "docs/report.schema.json").read_text()))
    assert [[f["rule"] for f in file["findings"]] for file in report["files"]] == [["missing-key"]]
    assert report["files"][0]["notes"] == ["Watched 2 loads and 1 save in 1 process."]


TESTS = """
import multiprocessing, threading, pytest, torch
def fail(name):
    torch.ones(2, 3).t().view(-1)
def test_expected():
    with pytest.raises(RuntimeError):
        torch.ones(2, 3).t().view(-1)
@pytest.mark.xfail
def test_known():
    torch.ones(2, 3).t().view(-1)
def test_fails():
    torch.ones(2, 3).t().view(-1)
def test_ranks():
    for rank in range(2):
        child = multiprocessing.get_context("fork").Process(target=fail, args=(rank,))
        child.start()
        child.join()
"""


def test_only_errors_that_end_a_test_or_a_process_count(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    write("test_job.py", TESTS)
    report = doctor.run([sys.executable, "-m", "pytest", "-q", "test_job.py"])
    assert [finding.locations[0].line for finding in report.findings] == [12, 4]
    assert report.program_status == 1


def test_the_programs_own_start_up_and_status(cli, monkeypatch):
    write("own/sitecustomize.py", "import builtins; builtins.MARK = 'own'")
    monkeypatch.setenv("PYTHONPATH", "own")
    code = "import sys, sitecustomize as s; print(MARK, s.builtins.MARK, sys.argv[1]); exit(7)"
    result = cli("run", sys.executable, "-c", code, "--fix")
    assert (result.status, result.out) == (7, "own own --fix\n")
    assert "No process that imports torch was watched" in result.said


COUNTS = """
import os, signal, sys, time
got = []
signal.signal(int(sys.argv[1]), lambda *_: got.append(1))
print("ready", flush=True)
while not got:
    time.sleep(0.01)
time.sleep(0.5)
print(len(got), flush=True)
os.kill(os.getpid(), signal.SIGTERM)
"""


@pytest.mark.skipif(os.name != "posix", reason="signals")
@pytest.mark.parametrize(
    ("send", "name"), [("kill", "INT"), ("killpg", "INT"), ("kill", "ALRM"), ("killpg", "XCPU")]
)
def test_a_signal_arrives_once_and_a_death_is_passed_on(send, name):
    number = int(getattr(signal, f"SIG{name}"))
    command = [*RUN, "--", sys.executable, "-c", COUNTS, str(number)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        getattr(os, send)(process.pid, number)
        assert (process.stdout.read(), process.wait()) == (b"1\n", -signal.SIGTERM)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--", "no-such-program"], "cannot be started"),
        (["--patch", "job.py", "--", "true"], "is not a diff"),
        (["--report", "job.py", "--", "true"], "is not a report"),
        (["--report", "gone/r.json", "--", "true"], "cannot be written"),
    ],
)
def test_bad_arguments_are_refused_before_the_program_starts(cli, words, said):
    write("job.py", "print(1)")
    result = cli("run", *words)
    assert (result.status, said in result.said, Path("job.py").read_text()) == (2, True, "print(1)")


def test_a_fault_in_a_hook_is_a_note_and_the_hooks_are_taken_out(monkeypatch):
    from checkpoint_doctor.probe.hooks import files

    def state():
        return dict(vars(torch.Tensor)), torch.load, sys.exit, list(sys.meta_path)

    before = state()
    monkeypatch.setattr(files, "path_of", lambda _: 1 / 0)
    with doctor.watch() as watched:
        torch.save([1], "a.pt")
        assert torch.load("a.pt") == [1]
    assert "ZeroDivisionError" in watched.report.files[-1].notes[-1]
    assert state() == before


def test_tracers_and_subclasses_see_torchs_own_methods():
    class Marked(torch.Tensor):
        pass

    def flat(x):
        return x.t().reshape(-1).view(2, -1)

    x = torch.arange(6.0).view(2, 3)
    with doctor.watch():
        compiled = torch.compile(flat, backend="eager", fullgraph=True)(x.as_subclass(Marked))
        code = torch.jit.trace(flat, x).code
    assert (type(compiled), compiled.tolist()) == (Marked, flat(x).tolist())
    assert code == torch.jit.trace(flat, x).code


@pytest.mark.skipif(os.name != "posix", reason="a shell")
def test_the_programs_stdout_and_status_outlast_a_report_that_fails():
    closed = subprocess.run(
        ["sh", "-c", '"$@" 2>&-', "-", *RUN, "--", "echo", "mine"], capture_output=True, check=True
    )
    assert closed.stdout == b"mine\n"
    for status, expected in (7, 7), (0, 2):
        os.mkdir("out")
        command = [*RUN, "--report", "out/r.json", "--", "sh", "-c", f"rmdir out; exit {status}"]
        assert subprocess.run(command, capture_output=True, check=False).returncode == expected


@pytest.mark.parametrize("words", [["true", "-m", "hunter2"], ["TOKEN=hunter2", "true"]])
def test_the_words_of_a_command_stay_out_of_the_report(cli, words):
    said = cli("run", "--report", "r.json", "--", *words).said
    assert "hunter2" not in said + "".join(path.read_text() for path in Path().glob("*.json"))


def test_a_streams_name_stays_out_of_the_report(job, capfd):
    program = job("""
        import io
        stream = type("Download", (io.BytesIO,), {})(b"<html>")
        stream.name = "https://me:hunter2@example.org/w.pt?sig=hunter2"
        torch.load(stream)""").watched()
    assert program.found == [("not-a-checkpoint", "error")]
    assert "hunter2" not in repr(program.report) + capfd.readouterr().err
