"""The file opens or would open, and the program takes it for something else."""

import zipfile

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
    ("saved", "use", "fields"),
    [
        ("state", "net.load_state_dict(loaded['sd'])", {"key": "sd", "found": "weights"}),
        ("state", "net.load_state_dict(torch.load('w.pt')['g'])", {"key": "g", "place": ""}),
        ("{'a': {'n': 1}}", "torch.load('w.pt')['a']['b']", {"key": "b", "place": "['a']"}),
        ("state", "torch.load('w.pt').eval()", {"found": "weights"}),
        ("state", "loaded.pop('epoch')", {"key": "epoch", "entries": ("0.weight", "0.bias")}),
        ("state", "n = 0; loaded[f'module.{n}.bias']", {"key": "module.0.bias"}),
        ("{'net': state, 'n': 1}", "loaded['model']", {"within": {"['net']": "weights"}}),
        (
            "{'a': {'opt': sgd, 'n': 1}}",
            "loaded['a']['optimizer']",
            {"place": "['a']", "within": {"['opt']": "optimizer"}},
        ),
        ("state", "loaded.eval()", {"found": "weights", "error": "has no attribute 'eval'"}),
        ("state", "(loaded\n    .eval())", {"found": "weights"}),
        ("{'net': state}", "loaded(torch.ones(2))", {"error": "is not callable"}),
        ("{'net': net}", "loaded.to('cpu')", {"within": {"['net']": "module"}}),
        ("{'opt': sgd}", "part = loaded['opt']; part.step()", {"found": "optimizer"}),
        ("{'ema': None}", "loaded['ema'].float()", {"place": "['ema']", "found": "none"}),
        ("net", "net.load_state_dict(loaded)", {"found": "module", "type_name": "Sequential"}),
        ("net", "loaded.items()", {"found": "module"}),
    ],
)
def test_what_the_file_holds_is_told_at_the_line_that_expects_more(job, saved, use, fields):
    program = job(SAVED.format(saved=saved, use=use)).watched()
    assert program.found == [("other-contents", "error")]
    assert program.has(**fields), program.facts
    assert (program.report.files[0].path, program.marks()) == ("w.pt", ["use"])


@pytest.mark.parametrize(
    "use",
    [
        "{'a': 1}['b']",
        "net.foo",
        "{}.eval()",
        "print(loaded['0.bias'], {'a': 1}['b'])",
        "print(len(loaded), {'a': 1}['b'])",
        "other = {'a': 1}; print(loaded['0.bias'], other['b'])",
        "other = {'a': 1}; other['b']  # not loaded['b']",
        "other = {'a': 1}; print(torch.load('w.pt'), other['b'])",
        "print(torch.load('w.pt')['0.bias'], dict(a=1)['b'])",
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
    assert program.has(layer="Upsample", attribute="align_corners", default="None")


LAYERS = "import torch\nclass Block(torch.nn.Linear):\n    pass\n"


@pytest.mark.parametrize("home", ["zoo.layers", "__main__"])
def test_the_classes_that_a_pickle_needs_are_named(job, home):
    job(f"""
    import sys, types
    from unittest import mock
    home = types.ModuleType({home!r})
    exec({LAYERS!r}, vars(home))
    with mock.patch.dict(sys.modules, {{"zoo": home, {home!r}: home}}):
        torch.save(home.Block(2, 2), "w.pt")""").alone()
    program = job('torch.load("w.pt", weights_only=False)').watched()
    assert program.found == [("pickled-class", "error")]
    assert program.has(names=(f"{home}.Block",))


def test_weights_are_not_torchscript(job):
    program = job(SAVED.format(saved="state", use="torch.jit.load('w.pt')")).watched()
    assert program.found == [("other-loader", "error")]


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


def test_a_refused_object_is_allowed_rather_than_dropped(job):
    saved = "{'net': state, 'args': __import__('argparse').Namespace()}"
    program = job(SAVED.format(saved=saved, use="torch.load('w.pt')")).watched()
    assert program.has(call="job.py:9", is_library_call=False)


def test_an_optimizer_that_is_given_none(job):
    use = "torch.optim.SGD(net.parameters(), 0.1).load_state_dict(loaded['opt'])"
    program = job(SAVED.format(saved="{'opt': None}", use=use)).watched()
    assert (program.found, program.facts.found) == ([("other-contents", "error")], "none")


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


@pytest.mark.parametrize("call", ["torch.load_file('w.pth')", "safe_open('w.pth', 'pt')"])
def test_a_pickle_is_given_to_safetensors(job, call):
    torch.save({"weight": torch.ones(2)}, "w.pth")
    program = job(f"import safetensors.torch; safetensors.{call}").watched()
    assert program.found == [("other-loader", "error")]
    assert program.has(loader="torch.load")
