"""What a watched program loads: weights, files, and the state of its optimizer."""

from pathlib import Path

import pytest
import safetensors.torch
import torch
from torch import nn

from tests.support.files import RunsCommand

NET = """
        def net(classes=2):
            model = nn.Module()
            model.body = nn.Sequential(*(nn.Linear(4, 4) for _ in range(3)))
            model.fc = nn.Linear(4, classes)
            return model
        torch.save(net().state_dict(), "w.pt")
        state, model = torch.load("w.pt"), net()
"""
ERROR, INFO = "error", "info"


def is_loaded(names):
    saved = torch.load("w.pt")
    return all(torch.equal(t, saved[name]) for name, t in names["model"].state_dict().items())


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize(
    ("given", "rule"),
    [
        ('{"module." + k: v.clone() for k, v in state.items()}', "renamed-keys"),
        ('{"model": state, "epoch": 3}', "nested-weights"),
    ],
)
def test_a_load_is_explained_and_mended(job, given, rule, strict):
    program = job(f"{NET}\n        model.load_state_dict({given}, strict={strict})  # load")
    assert program.watched().found == [(rule, ERROR)]
    assert (program.report.files[0].path, program.marks()) == ("w.pt", ["load"])
    assert program.error if strict else program.facts.loaded_share == 0
    assert (program.watched(fix=True).found, program.repairs) == ([], [rule])
    assert is_loaded(program.names)
    assert program.watched(fix=True, ignore=rule).repairs == []


def test_values_are_computed_for_a_repair(job):
    program = job(f"""{NET}
        state["fc.weight"] = state["fc.weight"][:, :, None, None]
        model.load_state_dict({{"module." + k: v for k, v in state.items()}})""")
    assert sorted(program.watched(fix=True).repairs) == ["renamed-keys", "shape-mismatch"]
    assert is_loaded(program.names)


def test_what_is_not_safe_is_not_mended(job):
    program = job(f"{NET}\n        net(5).load_state_dict(state)").watched(fix=True)
    assert (program.found, program.repairs) == ([("shape-mismatch", ERROR)], [])
    assert "size mismatch" in str(program.error)


@pytest.mark.parametrize(
    ("left_out", "found", "share"),
    [("fc", INFO, 60 / 70), ("body.1", ERROR, 50 / 70), ("body.0", ERROR, 50 / 70)],
)
def test_only_a_head_may_be_left_out(job, left_out, found, share):
    program = job(f"""{NET}
        part = {{k: v for k, v in state.items() if "{left_out}" not in k}}
        model.load_state_dict(part, strict=False)""")
    assert program.watched().found == [("missing-key", found)]
    assert program.facts.loaded_share == pytest.approx(share)
    assert program.facts.left_over == f"{left_out}.weight"


@pytest.mark.parametrize(
    "code",
    [
        "for k in state: model.load_state_dict({k: state[k]}, strict=False)",
        "try: net(5).load_state_dict(state)\n        except RuntimeError: pass",
        "model.half().load_state_dict(state)",
        "model.load_state_dict(state); nn.init.zeros_(model.body[0].weight); "
        "model.load_state_dict(state)",
        "model.load_state_dict(state); net(); model.fc.weight.data[0].zero_()",
    ],
)
def test_healthy_loads(job, code):
    program = job(f"{NET}\n        {code}").watched()
    assert (program.error, program.found) == (None, [])


@pytest.mark.parametrize(
    ("code", "severity"),
    [
        ("nn.init.xavier_uniform_(model.body[0].weight)", ERROR),
        ("model.double().body[1].weight.data.normal_()", ERROR),
        ("nn.init.trunc_normal_(model.body[0].weight)", ERROR),
        ("nn.init.orthogonal_(model.body[0].weight)", ERROR),
        ("model.fc.reset_parameters()", INFO),
    ],
)
def test_weights_that_are_initialised_again(job, code, severity):
    program = job(f"{NET}\n        model.load_state_dict(state)  # load\n        {code}  # init")
    assert program.watched().found == [("reinitialized-weights", severity)]
    assert program.marks() == ["init", "load"] and not is_loaded(program.names)


@pytest.mark.parametrize(
    ("code", "rule"),
    [
        ('state["fc.bias"][0] = float("nan")', "non-finite"),
        ("model.body[1].weight = model.body[0].weight", "tie-conflict"),
        ('state["fc.bias"][0] = 1e6; model.half()', "lossy-cast"),
    ],
)
def test_values_that_load_silently_wrong(job, code, rule):
    program = job(f"{NET}\n        {code}\n        model.load_state_dict(state)").watched()
    assert (program.error, program.report.findings[0].rule) == (None, rule)


def test_an_expanded_buffer(job):
    program = job("""
        def prior(value):
            model = nn.Module()
            loc = torch.tensor(value).expand(4)  # expand
            model.register_buffer(
                "loc", loc.unsqueeze(0),
            )
            return model
        model = prior(0.0)
        model.load_state_dict(prior(3.0).state_dict())  # load
    """)
    assert program.watched().found == [("expanded", ERROR)]
    assert program.marks() == ["load", "", "expand"]
    assert program.watched(fix=True).names["model"].loc.tolist() == [[3.0] * 4]
    assert program.patched()["model"].loc.tolist() == [[3.0] * 4]


def test_files_that_do_not_open(job):
    torch.save(nn.Linear(64, 64).state_dict(), "whole.pt")
    Path("cut.pt").write_bytes(Path("whole.pt").read_bytes()[:9000])
    Path("page.safetensors").write_text("<html>")
    torch.save(RunsCommand(), "code.pt")
    before = set(Path().iterdir())
    for code, rule in {
        "torch.load('cut.pt')": "truncated",
        "import io; torch.load(io.BytesIO(open('cut.pt', 'rb').read()))": "truncated",
        "import safetensors.torch as st; st.load_file('page.safetensors')": "not-a-checkpoint",
        "import safetensors; safetensors.safe_open('page.safetensors', 'pt')": "not-a-checkpoint",
        "torch.load('code.pt')": "needs-unsafe-load",
    }.items():
        program = job(code).watched(fix=True)
        assert (program.error is not None, program.found) == (True, [(rule, ERROR)])
    assert set(Path().iterdir()) == {*before, Path("job.py")}


def test_load_model_raises_an_error_of_its_own(job):
    safetensors.torch.save_file({"weight": torch.ones(1, 2)}, "w.safetensors")
    code = "import safetensors.torch as st; st.load_model(nn.Linear(2, 1), 'w.safetensors')"
    assert job(code).watched().found == [("missing-key", ERROR)]
    assert job(f"try: {code}\nexcept RuntimeError: pass").watched().found == []


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_file_from_a_gpu(job, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda _: "cuda:0")
        torch.save({"w": torch.ones(2)}, "gpu.pt")
    program = job('state = torch.load(\n    ("gpu.pt"),  # from the cluster\n)')
    assert program.watched().found == [("device-tag", ERROR)]
    assert program.watched(fix=True).names["state"]["w"].tolist() == [1, 1]
    assert (program.found, program.repairs) == ([], ["device-tag"])
    assert program.patched()["state"]["w"].tolist() == [1, 1]


def test_from_pretrained(job):
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 8, "vocab_size": 9}
    BertModel(BertConfig(num_hidden_layers=1, **sizes)).save_pretrained("bert")
    for call, found in {
        "BertModel.from_pretrained('bert')": [],
        "BertForSequenceClassification.from_pretrained('bert')": [("missing-key", INFO)],
        "BertModel.from_pretrained('bert', num_hidden_layers=2)": [("missing-key", ERROR)],
        "BertModel.from_pretrained('bert', vocab_size=11)": [("shape-mismatch", ERROR)],
    }.items():
        program = job(f"import transformers\nmodel = transformers.{call}").watched()
        assert program.found == found
        assert program.error or isinstance(program.names["model"], nn.Module)


TRAINED = """
        from torch.optim import *
        from torch.optim.lr_scheduler import *
        model = nn.Sequential(nn.Conv2d(2, 3, 2), nn.Conv2d(3, 4, 2))
        model(torch.ones(1, 2, 3, 3)).sum().backward()
        def trained(kind, **options):
            optimizer = kind(model.parameters(), lr=0.1, **options)
            optimizer.step()
            return optimizer
        adam, every = trained(Adam), list(model.parameters())
"""


@pytest.mark.parametrize(
    ("taker", "giver", "fields"),
    [
        ("SGD(every, 0.1)", "adam", {"problem": "settings", "alike": ("Adam",)}),
        ("AdamW(every)", "trained(RMSprop)", {"alike": ("RMSprop",)}),
        ("Adam(every)", "trained(AdamW)", {"problem": "weight-decay"}),
        ("Adam(every[::-1])", "adam", {"difference": "order"}),
        (
            "Adam(nn.Sequential(model[0], nn.Linear(1, 4)).parameters())",
            "adam",
            {"shapes": ((4, 3, 2, 2),)},
        ),
        ("Adam(every[:2])", "adam", {"group_sizes": (4,), "expected_sizes": (2,)}),
        ("Adam([{'params': p} for p in every])", "adam", {"expected_sizes": (1, 1, 1, 1)}),
        ("adam", "model", {"problem": "entries"}),
        ("StepLR(adam, 3)", "CosineAnnealingLR(adam, 9)", {"alike": ("CosineAnnealingLR",)}),
        ("StepLR(adam, 3)", "ExponentialLR(adam, 0.9)", {"alike": ("ExponentialLR",)}),
        ("StepLR(adam, 3)", "adam", {"entries": ("state", "param_groups")}),
        ("torch.GradScaler('cpu')", "torch.GradScaler(enabled=False)", {"entries": ()}),
    ],
)
def test_state_that_does_not_belong(job, taker, giver, fields):
    program = job(f"{TRAINED}\n        {taker}.load_state_dict({giver}.state_dict())  # load")
    rule = "foreign-state" if taker.startswith(("StepLR", "torch.Grad")) else "optimizer-mismatch"
    assert (program.watched().found, program.marks()) == ([(rule, ERROR)], ["load"])
    assert program.has(**fields), program.facts


def test_each_class_takes_its_own_state(job):
    program = job(f"""{TRAINED}
        for kind in (SGD, Adam, AdamW, NAdam, RAdam, Adamax, Adagrad, Adadelta, RMSprop, Adafactor):
            trained(kind).load_state_dict(trained(kind).state_dict())
        for make in (
            lambda o: LambdaLR(o, lambda step: 1),
            lambda o: OneCycleLR(o, 0.1, 9),
            lambda o: CyclicLR(o, 0.1, 0.2),
            lambda o: ReduceLROnPlateau(o),
            lambda o: SequentialLR(o, [LinearLR(o), ExponentialLR(o, 0.9)], [3]),
            lambda o: ChainedScheduler([ConstantLR(o), MultiStepLR(o, [2])]),
        ):
            used = trained(Adam)
            make(trained(Adam)).load_state_dict(make(used).state_dict())
            trained(Adam).load_state_dict(used.state_dict())
        torch.GradScaler("cpu").load_state_dict(torch.GradScaler("cpu").state_dict())
    """).watched()
    assert (program.error, program.found) == (None, [])


def test_state_in_another_layout(job):
    program = job(f"""{TRAINED}
        state = trained(Adam, fused=True).state_dict()
        model.to(memory_format=torch.channels_last)
        adam.load_state_dict(state)
        moment, saved = adam.state[every[0]]["exp_avg"], state["state"][0]["exp_avg"]""")
    assert program.watched().found == [("optimizer-layout", ERROR)]
    names = program.watched(fix=True).names
    assert names["moment"].stride() == names["every"][0].stride()
    assert torch.equal(names["moment"], names["saved"])


def test_the_file_is_the_one_that_the_tensors_came_from(job):
    program = job(f"""{TRAINED}
        torch.save({{"optimizers": [adam.state_dict()]}}, "last.ckpt")
        torch.save(adam.state_dict(), "other.pt")
        saved, unused = torch.load("last.ckpt"), torch.load("other.pt")
        SGD(every, 0.1).load_state_dict(saved["optimizers"][0])""")
    assert program.watched().report.files[0].path == "last.ckpt"


@pytest.mark.parametrize("left_out", ["running", "multihead_attn"])
def test_what_only_looks_like_a_head(job, left_out):
    program = job(f"""
        parts = {{"multihead_attn": nn.Linear(2, 2), "norm": nn.BatchNorm1d(2)}}
        state = nn.ModuleDict(parts).state_dict()
        part = {{k: v for k, v in state.items() if "{left_out}" not in k}}
        nn.ModuleDict(parts).load_state_dict(part, strict=False)""")
    assert program.watched().found == [("missing-key", ERROR)]
