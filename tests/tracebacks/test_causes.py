"""Real errors, pasted as people paste them, lead to their cause."""

import gzip
import io
import pickle
import shlex
import textwrap
import traceback
import zipfile
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from checkpoint_doctor.rules.registry import RULES
from checkpoint_doctor.tracebacks import paste
from checkpoint_doctor.tracebacks.answer import Blame
from checkpoint_doctor.tracebacks.diagnose import diagnose
from checkpoint_doctor.tracebacks.known.registry import KNOWN
from tests.support.files import save


def net(classes=10, channels=3, width=8, depth=2, tokens=50):
    def block():
        return nn.ModuleDict({"up": nn.Linear(width, 2 * width), "norm": nn.LayerNorm(width)})

    return nn.ModuleDict(
        {
            "stem": nn.Conv2d(channels, width, 3),
            "embed_tokens": nn.Embedding(tokens, width),
            "blocks": nn.ModuleList(block() for _ in range(depth)),
            "fc": nn.Linear(width, classes),
        }
    )


def state(**changes):
    return net(**changes).state_dict()


def error_of(fail):
    with pytest.raises(Exception, match=r"\w") as caught:
        fail()
    return "".join(traceback.format_exception(caught.value))


def refusal(weights):
    return error_of(lambda: net().load_state_dict(weights))


def said(cli, *words):
    result = cli("explain", *words)
    assert result.status == 0
    return " ".join(result.out.split())


def facts_of(text):
    return [facts.as_data() for facts in diagnose(text).answer.facts]


def normed():
    model = net()
    nn.utils.parametrizations.weight_norm(model["stem"])
    return model.state_dict()


WRAPPED = nn.DataParallel(net()).state_dict()
CANNOT = "I cannot tell"


FOUR_FOR_TEN = "fc.weight is [4, 8] in the file and [10, 8] in the model"


def sizes(*pairs):
    return {"sizes": [{"in_file": a, "in_model": b, "is_kernel": False} for a, b in pairs]}


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        (WRAPPED, [{"prefix": "module."}]),
        ({"epoch": 1, "model": state()}, [{"weights_entry": "model"}]),
        (state(classes=4), [sizes((4, 10))]),
        (state(channels=1, classes=4), [sizes((1, 3), (4, 10))]),
        (state(width=16, depth=3), [sizes((16, 8), (32, 16)), {"parts": ["blocks.2"]}]),
        (state(depth=4), [{"only_in": "file", "parts": ["blocks.2", "blocks.3"]}]),
        (state(depth=1), [{"only_in": "model", "parts": ["blocks.1"]}]),
        (normed(), [{"kind": "parametrized", "has_parts": "file"}]),
        (state() | {"fc.weight": torch.ones(0)}, [{"kind": "ungathered-weights"}]),
        (state() | {"fc.bias": torch.ones(1, 10)}, [{"difference": "ones"}]),
        (state() | {"fc.weight_scale": torch.ones(1)}, [{"kind": "quantized-weights"}]),
        (state() | {"fc.total_ops": torch.ones(1)}, [{"buffers": "bookkeeping"}]),
        ({"fc.lora_A.weight": torch.ones(1)}, [{"kind": "unmerged-lora", "has_base": False}]),
        (
            {k.replace("fc.", "fc.inner."): v for k, v in state().items()},
            [{"key": "fc.inner.weight", "name": "fc.weight"}],
        ),
        (
            {k.replace("fc.", "out."): v for k, v in state().items()},
            [{"only_in": "model", "parts": ["fc"]}, {"only_in": "file", "parts": ["out"]}],
        ),
    ],
)
def test_keys_and_shapes_become_facts(cli, weights, expected):
    text = refusal(weights)
    found = facts_of(text)
    assert [{k: f[k] for k in e} for f, e in zip(found, expected, strict=True)] == expected
    assert (CANNOT in said(cli, text)) == all(f["kind"] == "unmatched-keys" for f in found)


def test_a_wrapper_that_both_sides_have_is_no_rename():
    model = nn.DataParallel(net(depth=1))
    (facts,) = facts_of(error_of(lambda: model.load_state_dict(WRAPPED)))
    assert (facts["kind"], facts["parts"]) == ("unmatched-keys", ["blocks.1"])


@settings(max_examples=150)
@given(st.data())
def test_any_two_lists_of_keys_are_answered(data):
    parts = st.sampled_from(
        [
            "module",
            "model",
            "0",
            "fc",
            "weight",
            "gamma",
            "weight_g",
            "weight_orig",
            "lora_A",
            "num_batches_tracked",
        ]
    )
    keys = data.draw(st.lists(st.lists(parts, min_size=1, max_size=4).map(".".join), min_size=1))
    cut = data.draw(st.integers(0, len(keys)))
    answer = diagnose(f"missing_keys={keys[:cut]}, unexpected_keys={keys[cut:]}").answer
    assert answer.words().message
    assert set(answer.rules) <= RULES.keys()


def wrapped_anywhere(text):
    return "\n".join(line[n : n + 61] for line in text.split("\n") for n in range(0, len(line), 61))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "mangle",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: " ".join(text.split()),
        lambda text: textwrap.indent(text, "\x1b[31m[rank0]: \x1b[0m"),
        lambda text: "\n".join(f"│ {line:70} │" for line in textwrap.wrap(text, 70)),
        lambda text: "step 1 of many\n" * 200 + text,
        wrapped_anywhere,
    ],
)
def test_a_log_is_read_however_it_was_kept(cli, monkeypatch, mangle, encoding):
    monkeypatch.setattr(paste, "MOST_BYTES", 6000)
    Path("my log.txt").write_bytes(mangle(refusal(state(classes=4))).encode(encoding))
    assert FOUR_FOR_TEN in said(cli, "my log.txt")


def test_elided_lists_still_show_a_wrapper():
    text = 'Missing key(s) in state_dict: "a.weight", ... Unexpected key(s) in state_dict: ..., '
    assert facts_of(text + '"module.z.bias".')[0]["prefix"] == "module."


def test_the_next_command_uses_the_path_and_works(cli):
    torch.save(WRAPPED, "last run.pt")
    text = error_of(lambda: net().load_state_dict(torch.load("last run.pt")))
    out = cli("explain", text).out
    assert "test_causes.py:" in out
    assert cli(*shlex.split(out.partition("Next: ckpt-doctor")[2])).status == 0
    net().load_state_dict(torch.load("last run.fixed.pt"))


@pytest.mark.parametrize("weights_only", [True, False])
def test_a_load_key_has_a_meaning(weights_only):
    def answer(content):
        text = error_of(lambda: torch.load(io.BytesIO(content), weights_only=weights_only))
        return diagnose(text).answer

    starts = b"<!DOCTYPE html>", b"version https://git-lfs", b'{"error": 404}', gzip.compress(b"x")
    answers = list(map(answer, starts))
    assert {found.blame for found in answers} == {Blame.FILE}
    for content, found in zip(starts, answers, strict=True):
        assert f"operand {content[0]}" in found.facts[0].pattern
    assert answer(pickle.dumps({}, 2)).rules == ("needs-unsafe-load",)
    assert answer(b"\x89HDF\r\n").blame is None


@pytest.mark.parametrize(("version", "is_too_new"), [("0", False), ("999", True)])
def test_only_a_newer_format_is_blamed_on_an_old_torch(version, is_too_new):
    with zipfile.ZipFile("a.pt", "w") as archive:
        archive.writestr("a/data.pkl", pickle.dumps({}, 2))
        archive.writestr("a/version", version)
    text = error_of(lambda: torch.load("a.pt"))
    assert f"version {version}" in text
    found = diagnose(text)
    assert (found is not None and found.answer.blame is Blame.ENVIRONMENT) == is_too_new


def test_an_earlier_warning_is_not_the_cause_of_a_later_error():
    warning = "and are newly initialized: ['classifier.bias', 'classifier.weight']\n"
    assert facts_of(warning)[0]["parts"] == ["classifier"]
    warning = "were not used when initializing Net: ['fc.total_ops']\n"
    assert diagnose(warning).answer.blame
    assert not diagnose(warning + error_of(lambda: 1 / 0)).answer.blame


def test_the_load_report_of_transformers():
    report = pytest.importorskip("transformers.utils.loading_report")

    def table(missing=(), mismatched=()):
        info = report.LoadStateDictInfo(set(missing), set(), set(mismatched), [], {}, set())
        return "Net LOAD REPORT from: net\n" + info.create_loading_report()

    deeper = [f"h.{n}.{part}.weight" for n in range(12, 24) for part in ("attn", "mlp")]
    assert set(facts_of(table(deeper))[0]["parts"]) == {f"h.{n}" for n in range(12, 24)}
    head = ("classifier.weight", torch.Size([2, 8]), torch.Size([5, 8]))
    assert facts_of(table(mismatched=[head]))[0]["sizes"] == sizes((2, 5))["sizes"]


def test_a_checkpoint_is_not_taken_for_a_log(cli):
    torch.save(state(), "net.pt")
    result = cli("explain", "net.pt")
    assert (result.status, "is not a log" in result.said) == (2, True)


def test_every_known_error_is_well_formed():
    assert len({known.pattern for known in KNOWN}) == len(KNOWN)
    for known in KNOWN:
        groups = ["x"] * paste.wording(known.pattern).groups
        assert (known.cause + known.cure).format(*groups)
        assert set(known.rules.split()) <= RULES.keys()
        assert known.cure if known.blame else known.command


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.data())
def test_any_piece_of_an_error_is_read_without_blaming_the_wrong_thing(data):
    text = refusal(state(width=16))
    start = data.draw(st.integers(0, len(text)))
    found = diagnose(text[start : data.draw(st.integers(start, len(text)))])
    assert not found or found.answer.rules == ("shape-mismatch",)


def resume_with_another_optimizer():
    layer = nn.Linear(1, 1)
    saved, adam = torch.optim.SGD(layer.parameters(), 1, 0.9), torch.optim.Adam(layer.parameters())
    layer(torch.ones(1)).backward()
    saved.step()
    adam.load_state_dict(saved.state_dict())
    adam.step()


def load_without_its_module():
    torch.save(textwrap.TextWrapper(), "a.pt", _use_new_zipfile_serialization=False)
    content = Path("a.pt").read_bytes().replace(b"textwrap", b"not_here")
    torch.load(io.BytesIO(content), weights_only=False)


@pytest.mark.parametrize(
    ("fail", "blame", "rules", "values"),
    [
        (resume_with_another_optimizer, Blame.PAIRING, ("optimizer-mismatch",), None),
        (load_without_its_module, None, ("needs-unsafe-load",), ("not_here",)),
        (lambda: net().load_state_dict("a.pt"), Blame.LOADING, (), ()),
        (lambda: net().load_state_dict(net()), Blame.LOADING, ("nested-weights",), None),
        (lambda: state().eval(), Blame.LOADING, (), ("eval",)),
        (lambda: torch.jit.load(save(state())), Blame.LOADING, ("other-loader",), ()),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_wording_names_the_cause(fail, blame, rules, values):
    answer = diagnose(error_of(fail)).answer
    assert (answer.blame, answer.rules) == (blame, rules)
    assert values in (None, answer.facts[0].values)


def test_an_absent_module_is_not_about_a_file_unless_a_pickle_named_it():
    assert diagnose(error_of(lambda: __import__("not_here"))) is None


def test_an_adapter_for_another_class():
    text = (
        "found missing adapter keys: ['m.layer.0.q.lora_A.weight'] and "
        "unexpected adapter keys: ['m.bert.layer.0.q.lora_A.weight']."
    )
    assert facts_of(text)[0]["only_in_file"] == ["bert"]


def test_the_misfit_of_diffusers_is_read():
    shapes = torch.Size([4, 9, 3, 3]), torch.Size([4, 3, 3, 3])
    text = "Cannot load u because conv.weight expected shape {}, but got {}. If".format(*shapes)
    assert facts_of(text)[0]["sizes"] == sizes((3, 9))["sizes"]


def test_a_pipe_is_read_with_a_dash(cli, monkeypatch):
    Path("log").write_text(refusal(state(classes=4)), encoding="utf-8")
    with Path("log").open(encoding="utf-8") as log:
        monkeypatch.setattr("sys.stdin", log)
        assert FOUR_FOR_TEN in said(cli, "-")


def test_a_weights_only_refusal_is_not_blamed_on_the_file(cli, monkeypatch):
    torch.save(textwrap.TextWrapper(), "a.pt")
    answer = said(cli, error_of(lambda: torch.load("a.pt")))
    assert f"fault: {Blame.DEFAULT.value}" in answer
    assert "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1" in answer
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    with pytest.warns(UserWarning, match="TORCH_FORCE"):
        assert torch.load("a.pt").width == 70


def test_no_known_error_leads_to_a_fix():
    assert not [known.pattern for known in KNOWN if " fix " in known.command]


def test_a_rename_that_leaves_keys_over_is_not_the_next_step(cli):
    answer = said(cli, refusal(WRAPPED | {"module.more.weight": torch.ones(1)}))
    assert "Next: ckpt-doctor run --" in answer


def test_an_earlier_traceback_is_explained_if_the_last_is_unknown(cli):
    answer = said(cli, refusal(state(classes=4)) + error_of(lambda: 1 / 0))
    assert FOUR_FOR_TEN in answer
    assert "The log ends in `ZeroDivisionError" in answer


def test_a_missing_entry_is_told_from_another_key_error():
    ckpt, colours = {}, {}
    assert facts_of(error_of(lambda: ckpt["optimizer"]))[0]["entry"] == "optimizer"
    assert diagnose(error_of(lambda: colours["red"])) is None


def test_target_modules_decide_only_by_a_wrappers_prefix():
    text = "Target modules {{'{}q'}} not found in the base model. Please check the target modules"
    assert diagnose(text.format("")).answer.blame is None
    assert facts_of(text.format("base_model.model."))[0]["values"] == ["base_model.model."]
