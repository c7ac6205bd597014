"""Each program is interrupted once, and then resumed soundly and with each of its faults."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import checkpoint_doctor as doctor
from checkpoint_doctor.config.find import config_for
from checkpoint_doctor.drilling.drill import Drill, interrupt, resume
from checkpoint_doctor.probe.hooks.drill.digests import digest, places_in, schedule_key
from checkpoint_doctor.trials.laboratory import laboratory

pytestmark = pytest.mark.needs_sandbox

PROGRAMS = Path(__file__).parent / "programs"


def command_for(name, *words):
    shutil.copy(PROGRAMS / name, name)
    Path("stale.txt").touch()
    return [sys.executable, name, *words]


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def drills(command, *resumes):
    """Return the finding of each resume, or None. Each is the text that follows the command."""
    job = Drill(command=command, resume_command=command, config=config_for({}), seconds=300)
    before, found = contents(), []
    with laboratory(command, network=False, is_isolated=True) as lab:
        first = lab.inside(interrupt, job)
        for text in resumes:
            report = lab.inside(resume, replace(job, resume_command=command + text.split()), first)
            assert report.exit_status == len(report.findings) <= 1
            assert not [note for note in report.files[0].notes if "could not examine" in note]
            found.append(report.findings[0] if report.findings else None)
    assert contents() == before
    return found


def states(findings):
    return [finding and finding.facts.state for finding in findings]


def code_at(finding):
    (at,) = finding.locations
    return Path(at.path).read_text().splitlines()[at.line - 1]


def test_a_plain_loop():
    habits = ("", "weights optimizer data", "optimizer", "scaler", "average", "gain", "all")
    found = drills(command_for("loop.py"), *habits)
    assert states(found) == [None, "weights", "optimizer", "scaler", "other", "other", "weights"]
    _, weights, optimizer, scaler, average, _, afresh = found
    assert code_at(weights).endswith("# reads") and code_at(optimizer).endswith("# loads")
    entries = [own.facts.entry for own in (weights, optimizer, scaler, average)]
    assert entries == ["weights", "optimizer/state", "scaler", "average"]
    assert not average.facts.is_loaded and afresh.facts.kind() == "no-resume"


def test_state_in_an_object_that_is_pickled_whole_is_held():
    optimizer = torch.optim.SGD(torch.nn.Linear(2, 1).parameters(), 0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 5)
    average = SimpleNamespace(shadow=torch.rand(4))
    average.itself = average
    places = places_in({"warmup": {"after": scheduler}, "average": average})
    assert places[schedule_key(scheduler.state_dict())] == "warmup/after"
    assert places[digest(average.shadow)] == "average/shadow"


def test_kernels_that_vary_raise_no_alarm_nor_does_a_scheduler_that_is_told_the_step():
    assert drills(command_for("loop.py", "varying", "told"), "learning-rate") == [None]


def test_the_trainer():
    found = drills(command_for("with_trainer.py"), "{checkpoint}", "{checkpoint} faulty")
    assert states(found) == [None, "data"]


def test_lightning_in_the_middle_of_an_epoch():
    found = drills(command_for("with_lightning.py", "4"), "{checkpoint}", "{checkpoint} faulty")
    assert states(found) == [None, "data"]


def test_lightning_at_the_end_of_an_epoch():
    assert drills(command_for("with_lightning.py", "6"), "{checkpoint}") == [None]


def test_accelerate():
    found = drills(command_for("with_accelerate.py"), "{checkpoint}", "{checkpoint} faulty")
    assert states(found) == [None, "learning-rate"] and found[1].facts.is_held


def test_two_ranks():
    sound, faulty = drills(command_for("two_ranks.py"), "", "faulty")
    assert sound is None and (faulty.facts.state, faulty.facts.rank) == ("random-state", 1)
    assert "set_rng_state" in code_at(faulty)


def test_the_command_in_a_plain_copy(cli):
    command = command_for("loop.py")
    again = f"{sys.executable} loop.py shadow"
    done = cli(
        "drill", "--no-sandbox", "--report", "r.json", "--resume-command", again, "--", *command
    )
    (finding,) = json.loads(Path("r.json").read_text())["files"][0]["findings"]
    assert (done.status, finding["facts"]["state"]) == (1, "other")
    assert finding["facts"]["entry"] == "shadow" and not Path("last.pt").exists()


def test_a_program_that_never_saves_is_no_pass():
    with pytest.raises(doctor.DoctorError, match="never saved"):
        doctor.drill(command_for("loop.py", "no-save"))


@pytest.mark.parametrize(
    "options", [{"resume_command": " "}, {"resume_command": "'"}, {"budget": 0}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(doctor.DoctorError):
        doctor.drill(["true"], **options)


def test_commands_that_only_read_files_point_to_it():
    model = torch.nn.Linear(2, 2)
    optimizer = torch.optim.Adam(model.parameters())
    for step in (1, 2):
        model(torch.ones(2)).sum().backward()
        optimizer.step()
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, f"{step}.pt")
    assert any("drill" in note for note in doctor.timeline(".").notes)
    for resumes in (False, True):
        (file,) = doctor.check("2.pt", resume=resumes).files
        assert any("drill" in note for note in file.notes) == resumes
