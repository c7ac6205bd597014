"""A load that does not fit is traced to the arguments that the program's model was built with."""

import sys
from pathlib import Path

import pytest

import checkpoint_doctor as doctor

NETS = """
    import dataclasses

    class Body(nn.Module):
        def __init__(self, width, depth=2):
            super().__init__()
            self.blocks = nn.ModuleList(nn.Linear(width, 3 * width) for _ in range(depth))

    class Net(nn.Module):
        def __init__(self, body, options):
            super().__init__()
            self.body, self.fc = body, nn.Linear(4, options.classes + 1)  # layer

    class Fields(dict):
        __getattr__ = dict.__getitem__

    @dataclasses.dataclass(frozen=True)
    class Frozen:
        classes: int
"""
SAVED = """
    from argparse import Namespace
    from omegaconf import OmegaConf
    from nets import *
    torch.save(Net(Body(4), Frozen(6)).state_dict(), "w.pt")
"""


@pytest.mark.parametrize(
    ("built", "setting"),
    [
        ("Net(Body(4), Namespace(classes=2, lr=0.1))", "`options.classes=6`"),
        ("Net(Body(4), Fields(classes=2))", "`options.classes=6`"),
        ("Net(Body(4), OmegaConf.create({'classes': 2}))", "`options.classes=6`"),
        ("nn.DataParallel(Net(Body(4, depth=3), Frozen(6)))", "`body.depth=2`"),
        ("Net(Body(8), Frozen(9))", "`body.width=4`"),
    ],
)
def test_the_argument_is_named_with_the_line(job, built, setting):
    code = f"""{SAVED}
    model = {built}  # built
    model.load_state_dict(torch.load("w.pt"))  # load"""
    program = job(code, nets=NETS).watched()
    assert setting in program.said
    assert ["load", "built"] in [program.marks(n) for n in range(len(program.found))]


def test_a_silent_miss_is_searched_too_and_the_program_sees_nothing_of_it(job, capfd):
    settings = "depth = 2"
    code = """
    import settings
    log = open("log.txt", "w", buffering=1)
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            print("built"), log.write("built\\n"), open(f"{settings.depth}.txt", "w").close()
            self.blocks = nn.ModuleList(nn.Linear(4, 4) for _ in range(settings.depth))
    torch.save(Net().state_dict(), "w.pt")
    settings.depth = 5
    Net().load_state_dict(torch.load("w.pt"), strict=False)"""
    program = job(code, settings=settings).watched()
    program.names["log"].close()
    assert "`settings.depth=2`" in program.said
    assert program.names["settings"].depth == 5
    assert capfd.readouterr().out == Path("log.txt").read_text() == "built\n" * 2
    assert sorted(path.name for path in Path().glob("*.txt")) == ["2.txt", "5.txt", "log.txt"]


def test_a_layer_that_was_replaced_is_blamed_on_its_own_line(job):
    code = f"""{SAVED}
    model = Net(Body(4), Frozen(6))
    model.fc = nn.Linear(4, 2)  # replaced
    model.load_state_dict(torch.load("w.pt"))  # load"""
    program = job(code, nets=NETS).watched()
    assert "options" not in program.said
    assert program.marks() == ["load", "replaced"]


def test_nothing_that_a_model_was_built_with_is_kept_alive(job):
    code = """
    import gc, weakref
    class Child(nn.Module):
        def __init__(self, parent, table):
            super().__init__()
    class Parent(nn.Module):
        def __init__(self, table):
            super().__init__()
            self.child = Child(self, table)
    table = torch.zeros(3)
    model = Parent(table)
    references = weakref.ref(table), weakref.ref(model)
    del table, model
    gc.collect()
    alive = [reference() is not None for reference in references]"""
    assert job(code).watched().names["alive"] == [False, False]


BLOCKS = """
    class Thin(nn.Linear):
        def __init__(self, width):
            super().__init__(width, width)

    class Thick(nn.Sequential):
        def __init__(self, width):
            super().__init__(nn.Conv1d(width, 9, 1), nn.Conv1d(9, width, 1))

    class Net(nn.Module):
        def __init__(self, block, tokens=5):
            super().__init__()
            self.embed = nn.Embedding(tokens, 4)
            self.blocks = nn.ModuleList(block(4) for _ in range(3))

    class GatedNet(Net):
        def __init__(self, block, tokens=5):
            super().__init__(block, tokens)
            self.gate = nn.Conv2d(4, 4, 3)

    def build(large):
        return Net(Thick if large else Thin)
"""


@pytest.mark.parametrize(
    ("saved", "said"),
    [
        ("Net(Thick)", "`block='Thick'`. That depends on your `--large`"),
        ("GatedNet(Thin)", "`class='GatedNet'`"),
        ("Net(Thin, 9)", "use the tokenizer, the list"),
    ],
)
def test_the_variant_is_named_with_what_chooses_it(job, monkeypatch, saved, said):
    monkeypatch.setattr("sys.argv", ["job.py", "--large=0", "--quiet"])
    code = f"from nets import *\nbuild(False).load_state_dict({saved}.state_dict())"
    assert said in job(code, nets=BLOCKS).watched().said


def test_a_layer_that_no_argument_removes_is_from_another_version(job):
    code = f"""{SAVED}
    state = {{k: v for k, v in torch.load("w.pt").items() if k != "fc.bias"}}
    Net(Body(4), Frozen(6)).load_state_dict(state)  # load"""
    program = job(code, nets=NETS).watched()
    assert "Use the version of the code that saved the file" in program.said
    assert program.marks() == ["load", "layer"]


def test_a_short_flag_is_known_by_its_value(job, monkeypatch):
    monkeypatch.setattr("sys.argv", ["job.py", "-c", "2"])
    code = f"""{SAVED}
    import numpy
    Net(Body(numpy.int64(2)), Frozen(6)).load_state_dict(torch.load("w.pt"))"""
    assert "`body.width=4`. That depends on your `-c 2`" in job(code, nets=NETS).watched().said


def test_a_program_that_has_ended_can_still_run_layers_without_values(job):
    job("""
    class Net(nn.Module):
        def __init__(self, length):
            super().__init__()
            self.conv = nn.Conv1d(1, 2, 5)
            self.fc = nn.Linear(self.conv(torch.zeros(1, 1, length)).numel(), 2)
    Net(10).load_state_dict(Net(50).state_dict())""")
    assert "`length=50`" in doctor.run([sys.executable, "job.py"]).findings[0].hint


def test_the_constructors_own_default_is_tried(job):
    code = """
    class Net(nn.Sequential):
        def __init__(self, order="CN"):
            kinds = lambda: dict(zip("CN", (nn.Conv1d(2, 2, 1), nn.LayerNorm(2))))
            super().__init__(*(kinds()[letter] for letter in 3 * order))
    Net("C").load_state_dict(Net().state_dict())"""
    assert "`order='CN'`" in job(code).watched().said


def test_a_loader_that_fails_early_is_not_blamed_for_names_that_it_adapts(job):
    program = job("""
    import transformers
    from unittest import mock
    config = transformers.BertConfig(vocab_size=9, hidden_size=4, num_hidden_layers=1,
                                     num_attention_heads=1, intermediate_size=4)
    transformers.BertForMaskedLM(config).save_pretrained("bert")
    def fail(model, *_, **__):
        raise RuntimeError("no outcome")
    with mock.patch.object(transformers.BertModel, "_load_pretrained_model", staticmethod(fail)):
        transformers.BertModel.from_pretrained("bert")""").watched()
    assert "no outcome" in str(program.error)
    assert "`bert.`" not in program.said
