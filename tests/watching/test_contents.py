"""The file opens or would open, and the program takes it for something else."""

import re
import runpy
import sys
import zipfile
from pathlib import Path

import pytest
import torch

from tests.support.files import records_of, save_from_gpu, write_zip

SAVED = """
    net = nn.Sequential(nn.Linear(2, 2), nn.Upsample(scale_factor=2.0))
    state, sgd = net.state_dict(), torch.optim.SGD(net.parameters(), 0.1).state_dict()
    torch.save({saved}, "w.pt")
    def read():
        return torch.load("w.pt", weights_only=False)
    loaded = read()
    {use}  # use
"""


@pytest.mark.parametrize(
    ("saved", "use", "said"),
    [
        ("state", "net.load_state_dict(loaded['state_dict'])", "Leave out `['state_dict']`"),
        ("state", "net.load_state_dict(torch.load('w.pt')['g'])", "Leave out `['g']`"),
        ("state", "loaded['epoch'] + 1", "cannot resume"),
        ("state", "loaded['module.0.bias']", "calls it `0.bias`"),
        ("{'net': state, 'n': 1}", "loaded['model']", "under `['net']`"),
        ("{'a': {'opt': sgd, 'n': 1}}", "loaded['a']['optimizer']", "under `['opt']`"),
        ("state", "loaded.eval()", "load_state_dict(torch.load(path))"),
        ("{'net': state}", "loaded(torch.ones(2))", "load_state_dict(torch.load(path)['net'])"),
        ("{'net': net}", "loaded.to('cpu')", "Take the model out of it, with `['net']`"),
        ("{'opt': sgd}", "part = loaded['opt']; part.step()", "Build a new optimizer"),
        ("{'ema': None}", "loaded['ema'].float()", "stripped"),
        ("net", "net.load_state_dict(loaded)", "`.state_dict()`"),
        ("net", "loaded.items()", "`.state_dict()`"),
    ],
)
def test_what_the_file_holds_is_told_at_the_line_that_expects_more(job, saved, use, said):
    program = job(SAVED.format(saved=saved, use=use)).watched()
    assert program.found == [("other-contents", "error")]
    assert said in program.said
    assert (program.report.files[0].path, program.marks()) == ("w.pt", ["use"])


@pytest.mark.parametrize(
    "use",
    [
        "{'a': 1}['b']",
        "net.foo",
        "{}.eval()",
        "print(loaded['0.bias'], {'a': 1}['b'])",
        "print(len(loaded), {'a': 1}['b'])",
    ],
)
def test_the_programs_other_mistakes_are_not_blamed_on_the_file(job, use):
    program = job(SAVED.format(saved="state", use=use)).watched()
    assert program.error is not None
    assert program.found == []


def test_a_layer_from_an_older_version_is_given_its_default(job):
    code = SAVED.format(saved="net", use="loaded(torch.ones(1, 1, 2))")
    code = code.replace("    torch.save", "    del net[1].align_corners\n    torch.save")
    program = job(code).watched()
    assert program.found == [("pickled-class", "error")]
    assert "set `align_corners = None`, which is the default, on each Upsample" in program.said


LAYERS = "import torch\nclass Block(torch.nn.Linear):\n    pass\n"


@pytest.mark.parametrize(
    ("then", "now", "cause"),
    [
        ("zoo/layers.py", "clone/zoo/layers.py", "not on Python's path"),
        ("zoo/layers.py", "parts.py", "moved or renamed"),
        ("__main__", "parts.py", "the script that saved it"),
    ],
)
def test_the_line_in_the_help_makes_a_pickled_class_importable(job, monkeypatch, then, now, cause):
    Path(now).parent.mkdir(parents=True, exist_ok=True)
    Path(now).write_text(LAYERS)
    home = then.removesuffix(".py").replace("/", ".")
    job(f"""
    import sys, types
    from unittest import mock
    home = types.ModuleType({home!r})
    exec({LAYERS!r}, vars(home))
    with mock.patch.dict(sys.modules, {{"zoo": home, {home!r}: home}}):
        torch.save(home.Block(2, 2), "w.pt")""").alone()
    monkeypatch.setattr(sys, "path", list(sys.path))
    load = 'model = torch.load("w.pt", weights_only=False)'
    program = job(load).watched()
    assert (program.found, cause in program.said) == ([("pickled-class", "error")], True)
    line = re.search(r"`((?:import|from) .*?)`", program.said)[1]
    Path("job.py").write_text(f"import torch\n{line}\n{load}")
    try:
        assert type(runpy.run_path("job.py", run_name="__main__")["model"]).__name__ == "Block"
    finally:
        for name in ("zoo", "zoo.layers", "parts"):
            sys.modules.pop(name, None)


def test_weights_are_not_torchscript(job):
    program = job(SAVED.format(saved="state", use="torch.jit.load('w.pt')")).watched()
    assert program.found == [("other-loader", "error")]
    assert "torch.jit.script(model).save" in program.said


@pytest.mark.parametrize(
    ("then", "found"),
    [
        ("infer(net)", [("training-mode", "warning")]),
        ("net(x)", [("training-mode", "info")]),
        ("infer(net.eval())", []),
        ("infer(net.train())", []),
        ("infer(net), torch.optim.SGD(net.parameters(), 0.1)", []),
        ("torch.save(net, 'whole.pt'), torch.jit.script(net)", []),
    ],
)
def test_a_model_that_is_run_without_eval(job, then, found):
    program = job(f"""
    net, x = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Dropout()), torch.rand(3, 2)
    torch.save(net.state_dict(), "w.pt")
    net.load_state_dict(torch.load("w.pt"))
    def infer(model):
        with torch.no_grad():
            return model(x)
    {then}""").watched()
    assert (program.error, program.found) == (None, found)


def test_an_entry_of_another_model_is_not_offered(job):
    saved = "{'model': nn.ModuleDict({'flow': net}).state_dict()}"
    use = "own = nn.ModuleDict({'ups': net}); own.load_state_dict(loaded['generator'])"
    assert "of another model too" in job(SAVED.format(saved=saved, use=use)).watched().said


def test_a_refused_object_is_allowed_rather_than_dropped(job):
    saved = "{'net': state, 'args': __import__('argparse').Namespace()}"
    program = job(SAVED.format(saved=saved, use="torch.load('w.pt')")).watched()
    assert "pass `weights_only=False` at job.py" in program.said
    assert "fix" not in program.said


def test_an_entry_that_is_none_is_not_always_training_state(job):
    program = job(SAVED.format(saved="{'args': None, 'cfg': {}}", use="loaded['args'].arch"))
    assert "Use the version of the program or library" in program.watched().said


def test_a_gpu_file_in_a_librarys_zip(job, cli):
    save_from_gpu({"weight": torch.ones(2)}, "network.pt")
    with zipfile.ZipFile("model.zip", "w") as archive:
        archive.write("network.pt")
        archive.writestr("settings.json", "{}")
    assert cli("inspect", "model.zip").status == 0
    program = job("import zipfile\ntorch.load(zipfile.ZipFile('model.zip').open('network.pt'))")
    assert program.watched().found == [("device-tag", "error")]


def test_an_operator_that_is_not_loaded(job):
    torch.jit.script(torch.nn.ReLU()).save("plain.pt")
    records = records_of("plain.pt")
    write_zip(
        "w.pt", {n: d.replace(b"torch.relu(", b"ops.vision.nms(") for n, d in records.items()}
    )
    assert "import `vision`" in job("torch.jit.load('w.pt')").watched().said


def test_a_program_that_reads_several_entries_is_not_told_to_drop_one(job):
    use = "net.load_state_dict(loaded['generator'])\n    loaded['critic']"
    assert (
        "reads `generator` and `critic`" in job(SAVED.format(saved="state", use=use)).watched().said
    )


@pytest.mark.parametrize(
    ("other_save", "said"),
    [
        ("", "own saving and loading disagree"),
        ("{'net': net.state_dict(), 'log': []}", "another kind"),
    ],
)
def test_the_projects_own_saves_are_consulted(job, other_save, said):
    code = SAVED.format(saved="{'net': net.state_dict(), 'opt': sgd}", use="loaded['log']")
    assert said in job(f"{code}    {other_save}").watched().said
