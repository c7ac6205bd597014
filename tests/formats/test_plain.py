"""`fix --plain`, judged by a default torch.load."""

import argparse
import collections
import os
import pathlib
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from omegaconf import OmegaConf

import checkpoint_doctor as doctor
from checkpoint_doctor.core.defects import DamageError
from checkpoint_doctor.core.source import MemoryBytes
from checkpoint_doctor.formats.pickled.describe import describe
from checkpoint_doctor.formats.pickled.plain.graph import make_plain
from checkpoint_doctor.formats.pickled.plain.kinds import KINDS
from checkpoint_doctor.formats.pickled.plain.mappings import USUAL_NAMES
from checkpoint_doctor.formats.pickled.safe_load import needs_of
from checkpoint_doctor.pickles.emit import emit
from checkpoint_doctor.pickles.nodes import CallNode, Dict, Pickle, Style, named
from checkpoint_doctor.pickles.parse import parse
from tests.support.files import RunsCommand, read, save, weights, write
from tests.support.judge import assert_same, finding, problems
from tests.support.objects import EXAMPLES, PYTHON_2, Foreign, Tally


def plain(value, *, trusted=False, **options):
    doctor.fix(save(value, **options), "out.pt", plain=True, force=True)
    return torch.load("out.pt", weights_only=not trusted)


def assert_equal(expected, found):
    assert type(found) is type(expected)
    if isinstance(expected, torch.Tensor):
        assert_same(expected, found)
    else:
        assert repr(found) == repr(expected)


def test_every_kind_has_examples_and_is_documented():
    page = (pathlib.Path(__file__).parents[2] / "docs/formats.md").read_text()
    assert [kind.name for kind in KINDS] == list(EXAMPLES)
    for kind in KINDS:
        assert f"| {kind.name} | {kind.becomes} |" in page


@pytest.mark.parametrize("protocol", [1, 2, 4, 5])
@pytest.mark.parametrize("kind", EXAMPLES)
def test_each_kind_becomes_plain_data(kind, protocol):
    objects, expected = zip(*EXAMPLES[kind], strict=True)
    state = weights(1)
    found = plain({"model": state, "objects": objects}, pickle_protocol=protocol)
    assert_same(state, found["model"])
    for pair in zip(expected, found["objects"], strict=True):
        assert_equal(*pair)


@given(
    arrays.arrays(
        arrays.scalar_dtypes().filter(lambda kind: kind.kind not in "mM")
        | arrays.unicode_string_dtypes()
        | arrays.byte_string_dtypes(),
        arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
    ),
    st.booleans(),
    st.sampled_from([2, 5]),
    st.booleans(),
)
def test_any_array_keeps_its_values(array, transposed, protocol, legacy):
    array = array.T if transposed else array
    found = plain({"a": array}, pickle_protocol=protocol, legacy=legacy)["a"]
    values = found.tolist() if isinstance(found, torch.Tensor) else found
    assert repr(values) == repr(array.tolist())


@pytest.mark.parametrize("path", [*(row.example for row in USUAL_NAMES), "models.Loss"])
def test_an_empty_attribute_dict_is_known_by_its_name(path):
    root = make_plain(Pickle(CallNode(named(path), (), Style.NEW))).root
    assert type(root) is (CallNode if path == "models.Loss" else Dict)


def test_shared_references_and_cycles_survive():
    weight, array, history = torch.nn.Parameter(torch.ones(2)), np.ones(3), collections.deque()
    arguments = argparse.Namespace(history=history, weight=weight, array=array)
    history += [arguments, history]
    weight.origin = pathlib.PurePosixPath("a")
    state = collections.defaultdict(dict, {weight: {"step": np.int64(1)}})
    found = plain({"args": arguments, "array": array, "w": weight, "state": state})
    inner = found["args"]
    assert inner["history"][0] is inner
    assert inner["history"][1] is inner["history"]
    assert inner["array"] is found["array"]
    assert inner["weight"] is found["w"] is next(iter(found["state"]))
    assert (found["w"].origin, found["w"].requires_grad) == ("a", True)


def test_a_state_dict_keeps_its_class_and_metadata():
    state = torch.nn.BatchNorm1d(2).state_dict()
    found = plain({"model": state, "best": np.float64(1)})["model"]
    assert (type(found), found._metadata) == (type(state), state._metadata)


def test_other_objects_stay_whole_with_all_that_they_hold():
    shared, best, tally = argparse.Namespace(a=1), np.float32(2), Tally(a=1)
    tally.total = 7
    held = Foreign(shared=shared, best=best, array=np.ones(2))
    value = {"held": held, "shared": shared, "best": best, "tally": tally}
    found = plain(value | {"masked": np.ma.array([1, 2], mask=[0, 1])}, trusted=True)
    assert found["held"].shared is found["shared"]
    assert (type(found["held"].array), type(found["held"].best)) == (np.ndarray, np.float32)
    assert (type(found["best"]), found["tally"].total) == (float, 7)
    assert found["masked"].tolist() == [1, None]
    assert problems(doctor.inspect("out.pt")) == ["needs-unsafe-load"]


def test_no_entry_is_lost_to_its_key():
    path = pathlib.PurePosixPath
    value = {path("a"): 1, "a": 2, path("b"): 3, frozenset([1]): 4, (path("c"), range(2)): 5}
    found = plain({"table": value, "set": {path("a"), "a"}}, trusted=True)
    assert list(found["table"].items()) == [
        ("b" if key == path("b") else key, number) for key, number in value.items()
    ]
    assert len(found["set"]) == 2


def test_a_tensor_is_never_lost_with_an_objects_bookkeeping():
    config = OmegaConf.create({"w": torch.ones(2), "part": {"a": 1}}, flags={"allow_objects": True})
    assert not finding(doctor.inspect(save(config.part)), "needs-unsafe-load").facts.plain
    with pytest.raises(doctor.DoctorError, match="would lose"):
        doctor.fix("in.pt", "out.pt", plain=True)


def test_a_configs_class_becomes_its_name_and_no_other_does():
    config = OmegaConf.create({"lr": 0.1})
    found = plain({"hyper_parameters": config, "hparams_type": type(config)})
    assert found == {"hyper_parameters": config, "hparams_type": "omegaconf.dictconfig.DictConfig"}
    assert plain([config, torch.nn.ReLU], trusted=True) == [{"lr": 0.1}, torch.nn.ReLU]


def test_other_edits_follow(cli):
    value = {"args": argparse.Namespace(mean=np.ones(2), hook=Foreign()), "best": np.float64(1)}
    words = ["--in", save(value), "--out", "out.pt", "--drop", "args/hook", "--dtype", "float16"]
    result = cli("fix", "--plain", *words, "--format", "json")
    assert (result.status, result.json["files"][0]["steps"][0]["action"]) == (0, "plain")
    assert_same({"args": {"mean": torch.ones(2).half()}, "best": 1.0}, torch.load("out.pt"))


def test_a_folders_one_file_is_made_plain():
    save({"w": torch.ones(2), "scale": np.float32(2)}, "model/pytorch_model.bin")
    assert doctor.fix("model", in_place=True, plain=True).ok
    assert torch.load("model/pytorch_model.bin")["scale"] == 2


def test_nothing_is_run():
    value = {"w": torch.ones(2), "args": argparse.Namespace(hook=RunsCommand())}
    report = doctor.fix(save(value), "out.pt", plain=True)
    assert finding(report, "needs-unsafe-load").severity == "error"
    assert not os.path.exists("ran")


@pytest.mark.parametrize("legacy", [False, True])
def test_python_2(legacy):
    value = {b"long": b"x" * 300, b"utf8": "é".encode(), b"raw": b"\xe9", b"best": np.float64(0.3)}
    found = plain(value | {b"a": np.full(2, 0.3)}, legacy=legacy, pickle_module=PYTHON_2)
    assert found.pop("a").tolist() == [0.3, 0.3]
    assert found == {"long": "x" * 300, "utf8": "é", "raw": "é", "best": 0.3}


def test_arrays_in_a_plain_pickle_become_weights_that_convert():
    write("in.pkl", pickle.dumps({"fc.weight": np.ones((2, 3), "f4").T}))
    assert doctor.fix("in.pkl", "out.safetensors", plain=True).ok
    assert doctor.fix("out.safetensors", "out.pt").ok
    assert_same(torch.ones(3, 2), torch.load("out.pt")["fc.weight"])


def test_a_dry_run_agrees_and_a_second_run_has_nothing_to_do():
    save({"model": weights(1), "best": np.float64(1), "losses": np.array([1, np.nan])})
    dry = doctor.fix("in.pt", plain=True, dry_run=True).files[0]
    real = doctor.fix("in.pt", plain=True, in_place=True).files[0]
    assert (dry.findings, dry.repairs) == (real.findings, real.repairs)
    assert "1 NumPy scalar" in real.repairs[0].action
    before = read("in.pt")
    assert not doctor.fix("in.pt", plain=True, in_place=True).files[0].repairs
    assert read("in.pt") == before


def test_the_old_graph_is_left_as_it_is_however_deep():
    parsed = parse(MemoryBytes(b"\x80\x02U\x01a" + b"\x85" * 50_000 + b"."))
    before = emit(parsed.root)
    assert make_plain(parsed).changed == {"Python 2 string": 1}
    assert emit(parsed.root) == before


_EVERY_KIND = pickle.dumps([pair[0] for pairs in EXAMPLES.values() for pair in pairs[-2:]], 2)


@given(st.randoms(use_true_random=False))
def test_a_damaged_object_stays_as_it_is(random):
    for _ in range(10):
        data = bytearray(_EVERY_KIND)
        data[random.randrange(len(data))] = random.choice(b"\0\1\xffN]})Kh\x85\x88")
        try:
            parsed = parse(MemoryBytes(bytes(data)))
        except DamageError:
            continue
        root = make_plain(parsed).root
        assert type(parsed.root) is not list or len(root) == len(parsed.root)
        assert set(needs_of(root).globals) - set(parsed.globals) <= {
            "builtins.complex",
            "collections.OrderedDict",
            *(f"torch._utils._rebuild_tensor_v{n}" for n in (2, 3)),
            *(f"torch.uint{n}" for n in (16, 32, 64)),
        }
        assert len(describe(parsed.root)) <= 600
