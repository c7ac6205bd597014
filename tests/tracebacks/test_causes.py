"""Real errors, pasted as people paste them, lead to their cause."""

import gzip
import io
import pickle
import shlex
import textwrap
import traceback
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from checkpoint_doctor.rules.registry import RULES
from checkpoint_doctor.tracebacks import paste
from checkpoint_doctor.tracebacks.diagnose import diagnose
from checkpoint_doctor.tracebacks.known.registry import KNOWN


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


def normed():
    model = net()
    nn.utils.parametrizations.weight_norm(model["stem"])
    return model.state_dict()


WRAPPED = nn.DataParallel(net()).state_dict()
CANNOT = "I cannot tell"


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (WRAPPED, "prefix `module.` (from DataParallel"),
        ({"epoch": 1, "model": state()}, 'checkpoint["model"]'),
        (state(classes=4), "classes (outputs) differs: 4 in the file, 10 in the model"),
        (state(channels=1), "input channels differs: 1 in the file, 3 in the model"),
        (state(tokens=52), "vocabulary size differs: 52 in the file, 50 in the model"),
        (state(channels=1, classes=4), "3 in the model (stem.weight). The number of classes"),
        (state(width=16), "width differs: 16 in the file, 8 in the model"),
        (state(width=16, depth=3), "another size or variant"),
        (state(depth=4), "only the file has blocks.2 and blocks.3"),
        (state(depth=1), "only the model has blocks.1"),
        (normed(), "The file has weight norm"),
        (state() | {"fc.weight": torch.ones(0)}, "empty pieces"),
        (state() | {"fc.weight": torch.ones(8, 10)}, "transposed"),
        (state() | {"fc.weight_scale": torch.ones(1)}, "are quantized"),
        (state() | {"position_ids": torch.ones(1)}, "Only buffers"),
        ({"fc.lora_A.weight": torch.ones(1)}, "with a LoRA adapter"),
        (nn.TransformerEncoderLayer(4, 1, 4).state_dict(), "another architecture"),
        ({k.replace("fc.", "out."): v for k, v in state().items()}, CANNOT),
        (state() | {"blocks.1.gate.weight": torch.ones(1)}, CANNOT),
    ],
)
def test_keys_and_shapes_name_the_cause(cli, weights, cause):
    answer = said(cli, refusal(weights))
    assert cause in answer
    assert (CANNOT in answer) == (cause in (CANNOT, "transposed"))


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
    assert "4 in the file, 10 in the model" in said(cli, "my log.txt")


def test_elided_lists_still_show_a_wrapper(cli):
    text = 'Missing key(s) in state_dict: "a.weight", ... Unexpected key(s) in state_dict: ..., '
    assert "prefix `module.`" in said(cli, text + '"module.z.bias".')


def test_the_next_command_uses_the_path_and_works(cli):
    torch.save(WRAPPED, "last run.pt")
    text = error_of(lambda: net().load_state_dict(torch.load("last run.pt")))
    out = cli("explain", text).out
    assert "test_causes.py:" in out
    assert cli(*shlex.split(out.partition("Next: ckpt-doctor")[2])).status == 0
    net().load_state_dict(torch.load("last run.fixed.pt"))


@pytest.mark.parametrize("weights_only", [True, False])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<!DOCTYPE html>", "a web page"),
        (b"version https://git-lfs", "Git LFS pointer"),
        (b'{"error": 404}', "is JSON"),
        (gzip.compress(b"x", mtime=0), "gzip"),
        (pickle.dumps({}, 2), "torch.save did not write"),
        (b"\x89HDF\r\n", CANNOT),
    ],
)
def test_a_load_key_has_a_meaning(cli, content, cause, weights_only):
    text = error_of(lambda: torch.load(io.BytesIO(content), weights_only=weights_only))
    assert cause in said(cli, text)


def test_an_earlier_warning_is_not_the_cause_of_a_later_error(cli):
    warning = "and are newly initialized: ['classifier.bias', 'classifier.weight']\n"
    assert said(cli, warning).startswith("The file has no weights for the model's head")
    assert said(cli, warning + error_of(lambda: 1 / 0)).startswith(CANNOT)


def test_the_load_report_of_transformers(cli):
    report = pytest.importorskip("transformers.utils.loading_report")

    def table(missing=(), mismatched=()):
        info = report.LoadStateDictInfo(set(missing), set(), set(mismatched), [], {}, set())
        return "Net LOAD REPORT from: net\n" + info.create_loading_report()

    deeper = [f"h.{n}.{part}.weight" for n in range(12, 24) for part in ("attn", "mlp")]
    assert "up to number 23" in said(cli, table(deeper))
    head = ("classifier.weight", torch.Size([2, 8]), torch.Size([5, 8]))
    assert "2 in the file, 5 in the model" in said(cli, table(mismatched=[head]))


def test_a_checkpoint_is_not_taken_for_a_log(cli):
    torch.save(state(), "net.pt")
    result = cli("explain", "net.pt")
    assert (result.status, "is not a log" in result.said) == (2, True)


def test_every_known_error_is_well_formed():
    for known in KNOWN:
        groups = ["x"] * paste.wording(known.pattern).groups
        assert (known.cause + known.cure).format(*groups)
        assert set(known.rules.split()) <= RULES.keys()
        assert known.cure if known.fault else known.command


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.data())
def test_any_piece_of_an_error_is_read_without_blaming_the_wrong_thing(data):
    text = refusal(state(width=16))
    start = data.draw(st.integers(0, len(text)))
    found = diagnose(text[start : data.draw(st.integers(start, len(text)))])
    assert not found or not found.answer.fault or "width" in found.answer.cause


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
    ("fail", "cause"),
    [
        (resume_with_another_optimizer, "another kind of optimizer"),
        (load_without_its_module, "objects of the module `not_here`"),
        (lambda: __import__("not_here"), CANNOT),
        (lambda: net().load_state_dict("a.pt"), "was given a path"),
        (lambda: net().load_state_dict(net()), "a whole model"),
        (lambda: state().eval(), "called on a dict"),
        (lambda: (torch.save(state(), "a.pt"), torch.jit.load("a.pt")), "not TorchScript"),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_wording_names_the_cause(cli, fail, cause):
    assert cause in said(cli, error_of(fail))


def test_an_adapter_for_another_class(cli):
    text = (
        "found missing adapter keys: ['m.layer.0.q.lora_A.default.weight'] and "
        "unexpected adapter keys: ['m.bert.layer.0.q.lora_A.weight']."
    )
    assert "another class of model" in said(cli, text)


def test_the_first_misfit_of_diffusers_tells_only_at_the_input(cli):
    text = "Cannot load u because {}.weight expected shape {}, but got {}. If you want"
    shapes = torch.Size([4, 9, 3, 3]), torch.Size([4, 3, 3, 3])
    assert "channels differs: 3 in the file, 9" in said(cli, text.format("conv_in", *shapes))
    assert CANNOT in said(cli, text.format("mid.conv", *shapes))


def test_a_pipe_is_read_with_a_dash(cli, monkeypatch):
    Path("log").write_text(refusal(state(classes=4)), encoding="utf-8")
    with Path("log").open(encoding="utf-8") as log:
        monkeypatch.setattr("sys.stdin", log)
        assert "4 in the file, 10 in the model" in said(cli, "-")


@pytest.mark.parametrize(
    ("option", "cause"),
    [({"num_layers": 2}, "further recurrent layers"), ({"bidirectional": True}, "backward")],
)
def test_an_argument_of_a_layer_is_named(cli, option, cause):
    weights = nn.LSTM(2, 2, **option).state_dict()
    assert cause in said(cli, error_of(lambda: nn.LSTM(2, 2).load_state_dict(weights)))


def test_a_weights_only_refusal_is_not_blamed_on_the_file(cli, monkeypatch):
    torch.save(textwrap.TextWrapper(), "a.pt")
    answer = said(cli, error_of(lambda: torch.load("a.pt")))
    assert "fault: The loader's default" in answer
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
    assert answer.startswith("The number of classes")
    assert "The log ends in `ZeroDivisionError" in answer


def test_a_missing_entry_is_told_from_another_key_error(cli):
    ckpt, colours = {}, {}
    assert "weights alone" in said(cli, error_of(lambda: ckpt["optimizer"]))
    assert "another model's file" in said(cli, error_of(lambda: ckpt["decoder"]))
    assert diagnose(error_of(lambda: colours["red"])) is None


def test_a_model_without_parameters_is_one_of_two_causes(cli):
    answer = said(cli, error_of(lambda: nn.Module().load_state_dict(state())))
    assert answer.startswith(CANNOT)
    assert "no parameters at all" in answer


def test_target_modules_decide_only_by_a_wrappers_prefix(cli):
    text = "Target modules {{'{}q'}} not found in the base model. Please check the target modules"
    assert said(cli, text.format("")).startswith(CANNOT)
    assert "begin with `base_model.model.`" in said(cli, text.format("base_model.model."))
