"""The same values in another arrangement. The repaired model must compute as the original does."""

from collections import OrderedDict
from itertools import permutations

import pytest
import torch
import transformers
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from torch import nn

import checkpoint_doctor as doctor
from checkpoint_doctor.matching.conventions.rearranged import INTERLEAVED
from checkpoint_doctor.matching.guessing.assignment import best_assignment
from checkpoint_doctor.matching.guessing.axes import KERNEL_LAYOUTS
from checkpoint_doctor.matching.guessing.look_alikes import pair_look_alikes
from checkpoint_doctor.matching.guessing.pieces import FUSIONS
from checkpoint_doctor.matching.guessing.words import KINDS, SYNONYMS
from tests.support.files import save
from tests.support.judge import assert_same_tensors, finding, problems
from tests.support.models import Classifier, Tagger, assert_repairs


def linears(*names, size=(3, 3), bias=True):
    return nn.ModuleDict({name: nn.Linear(*size, bias=bias) for name in names})


def guessed(spec, state, model, path="in.pt"):
    """Return the repaired state, which took one finding, one guess and no loss."""
    (found,) = doctor.inspect(save(state, path), model=spec(model)).findings
    assert found.repair == "unsafe", found
    report = doctor.fix(path, "out.pt", model=spec(model), unsafe=True, force=True)
    assert report.ok
    assert {repair.grade for repair in report.files[0].repairs} <= {"safe", "guess"}
    model.load_state_dict(repaired := torch.load("out.pt"))
    return repaired


def assert_same_in_order(saved, model):
    for first, second in zip(saved.parameters(), model.parameters(), strict=True):
        assert torch.equal(first, second)


class Transposed(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, outputs) / 2)
        self.bias = nn.Parameter(torch.randn(outputs))

    def forward(self, x):
        return x @ self.weight + self.bias


class Layer(nn.Module):
    """One computation, however its weights are called, fused and turned."""

    def __init__(self, sizes, words, fused, linear):
        super().__init__()
        width, keys, hidden = sizes
        self.sizes = {"attn": (width, keys, keys), "mlp": (hidden, hidden)}
        self.names = {
            "attn": (["qkv"] if fused[0] else words[:3]) + [words[3]],
            "mlp": (["gate_up"] if fused[1] else ["gate", "up"]) + [words[4]],
        }
        for (part, names), inner in zip(self.names.items(), (width, hidden), strict=True):
            outputs = self.sizes[part] if len(names) > 2 else [sum(self.sizes[part])]
            layers = [*(linear(width, size) for size in outputs), linear(inner, width)]
            self.add_module(part, nn.ModuleDict(zip(names, layers, strict=True)))

    def projected(self, part, x):
        *firsts, last = getattr(self, part).values()
        return torch.cat([layer(x) for layer in firsts], 1).split(self.sizes[part], 1), last

    def forward(self, x):
        (q, k, v), out = self.projected("attn", x)
        x = x + out(q * (k.sin() * v.tanh()).sum(1, keepdim=True)).tanh()
        (gate, up), down = self.projected("mlp", x)
        return x + down(gate.sigmoid() * up).tanh()


WORDS = [
    ["q", "k", "v", "o", "down"],
    ["query", "key", "value", "dense", "fc"],
    ["wq", "wk", "wv", "wo", "w2"],
    ["q_proj", "k_proj", "v_proj", "out_proj", "down_proj"],
]
styles = st.tuples(
    st.sampled_from(["layers", "blocks", "h"]),
    st.sampled_from(WORDS),
    st.tuples(st.booleans(), st.booleans()),
)


# Each example takes a repair, so shrinking would take minutes.
@settings(phases=[Phase.generate])
@given(
    sizes=st.tuples(st.sampled_from([4, 6]), st.sampled_from([2, 4]), st.sampled_from([5, 12])),
    depth=st.sampled_from([1, 2, 2, 11]),
    old=styles,
    new=styles,
    linear=st.sampled_from([nn.Linear, Transposed]),
    path=st.sampled_from(["in.pt", "in.safetensors"]),
)
def test_a_rearranged_model_computes_the_same(spec, sizes, depth, old, new, linear, path):
    def build(stack, words, fused, linear):
        layers = nn.Sequential(*(Layer(sizes, words, fused, linear) for _ in range(depth)))
        return nn.Sequential(OrderedDict({stack: layers}))

    original, model = build(*old, linear), build(*new, nn.Linear)
    report = doctor.fix(
        save(original.state_dict(), path), "out.pt", model=spec(model), unsafe=True, force=True
    )
    assert report.ok
    model.load_state_dict(torch.load("out.pt"))
    x = torch.randn(3, sizes[0])
    torch.testing.assert_close(model(x), original(x), atol=1e-3, rtol=1e-3)


@given(st.integers(1, 4), st.integers(1, 4), st.randoms(use_true_random=False))
def test_the_assignment_is_the_best_of_all(rows, columns, random):
    scores = [[random.randint(-3, 9) for _ in range(columns)] for _ in range(rows)]
    chosen, size = best_assignment(scores), max(rows, columns)
    totals = (
        sum(scores[i][j] for i, j in enumerate(order) if i < rows and j < columns)
        for order in permutations(range(size))
        if sum(i < rows and j < columns for i, j in enumerate(order)) == min(rows, columns)
    )
    assert len(set(chosen.values())) == min(rows, columns)
    assert sum(scores[i][j] for i, j in chosen.items()) == max(totals)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (["2", "3", "6", "8"], ["trunk_conv", "upconv1", "upconv2", "HRconv"]),
        (["head", "body_conv", "tail"], ["conv_first", "trunk", "last"]),
        (["fc1", "fc2", "fc3"], ["stem", "fc1", "fc2"]),
        (["fc1", "fc2", "fc3"], ["fc0", "fc1", "fc2"]),
        (["stem", "a1", "a2"], ["b1", "b2", "last"]),
    ],
)
def test_chance_likeness_of_names_does_not_beat_order(spec, old, new):
    saved, model = linears(*old), linears(*new)
    guessed(spec, saved.state_dict(), model)
    assert_same_in_order(saved, model)


@pytest.mark.parametrize("words", SYNONYMS)
def test_a_word_of_the_same_meaning_beats_order(spec, words):
    for word in words[1:]:
        saved, model = linears(word.upper(), "first"), linears("second", f"my_{words[0]}")
        repaired = guessed(spec, saved.state_dict(), model)
        assert torch.equal(repaired[f"my_{words[0]}.bias"], saved[word.upper()].bias)


def test_a_word_for_a_kind_of_layer_does_not_beat_order():
    for word in KINDS:
        old, new = [f"a_{word}", "b"], ["c", f"d_{word}"]
        assert pair_look_alikes(old, new, lambda *_: True, ordered=True).pairs["b"] == new[1]


def test_renamed_and_transposed_layers_without_a_bias_do_not_trade_places(spec):
    sizes = {"a": (3, 8), "b": (8, 3), "c": (3, 3), "d": (3, 5)}
    state = {f"{name}.weight": torch.randn(size) for name, size in sizes.items()}
    model = nn.Sequential(*(nn.Linear(*size, bias=False) for size in sizes.values()))
    repaired = guessed(spec, state, model)
    assert_same_tensors({f"{n}.weight": w.t() for n, w in enumerate(state.values())}, repaired)


@pytest.mark.parametrize("axes", KERNEL_LAYOUTS)
def test_kernels_in_another_librarys_layout(spec, axes):
    def build():
        conv = (nn.Conv1d, nn.Conv2d, nn.Conv3d)[len(axes) - 3]
        return nn.Sequential(conv(2, 5, 3), conv(5, 3, 3), conv(3, 3, 3), conv(3, 3, 1))

    state, back = build().state_dict(), [axes.index(axis) for axis in range(len(axes))]
    theirs = {k: v.permute(back).contiguous() if v.dim() > 1 else v for k, v in state.items()}
    assert_same_tensors(state, guessed(spec, theirs, build()))


@pytest.mark.parametrize("roles", [*FUSIONS, ("left", "right")])
@pytest.mark.parametrize("fused_in_file", [True, False])
def test_fused_against_split(spec, roles, fused_in_file):
    split, fused = linears(*roles), linears("both", size=(3, 3 * len(roles)))
    saved, model = (fused, split) if fused_in_file else (split, fused)
    guessed(spec, saved.state_dict(), model)
    x = torch.randn(3)
    torch.testing.assert_close(fused.both(x), torch.cat([split[role](x) for role in roles]))


def test_multihead_attention_against_separate_layers_declared_in_another_order(spec):
    split, fused = linears("k_proj", "v_proj", "q_proj", "o_proj"), nn.MultiheadAttention(3, 1)
    guessed(spec, split.state_dict(), fused)
    x = torch.randn(1, 4, 3)
    heard = nn.functional.scaled_dot_product_attention(*(split[f"{r}_proj"](x) for r in "qkv"))
    torch.testing.assert_close(fused(x[0], x[0], x[0])[0], split.o_proj(heard)[0])


@pytest.mark.parametrize("stacked_in_file", [True, False])
def test_a_list_of_experts_against_one_tensor_that_is_fused_too(spec, stacked_in_file):
    def expert():
        layers = linears("gate", "up", size=(3, 5), bias=False)
        layers["down"] = nn.Linear(5, 3, bias=False)
        return layers

    listed = nn.ModuleDict({"experts": nn.ModuleList(expert() for _ in range(12))})
    tensors = {"gate_up": torch.randn(12, 10, 3), "down": torch.randn(12, 3, 5)}
    stacked = nn.ModuleDict({"experts": nn.ParameterDict(tensors)})
    saved, model = (stacked, listed) if stacked_in_file else (listed, stacked)
    guessed(spec, saved.state_dict(), model, "in.safetensors")
    for number, one in enumerate(listed.experts):
        assert torch.equal(stacked.experts.down[number], one.down.weight)
        assert torch.equal(
            stacked.experts.gate_up[number], torch.cat([one.gate.weight, one.up.weight])
        )


@pytest.mark.parametrize(
    ("saved", "model"),
    [
        (linears("left", "right"), linears("one", "two")),
        (linears("left"), linears("one", "two")),
        (linears("left", "right"), linears("both", size=(3, 6))),
        *((linears(row.example, size=(3, 9)), linears(*"qkv")) for row in INTERLEAVED),
    ],
)
def test_what_is_ambiguous_is_said_to_be_and_is_not_dropped(spec, saved, model):
    save(state := saved.state_dict(), "in.safetensors")
    (found,) = doctor.fix("in.safetensors", "out.pt", model=spec(model), unsafe=True).findings
    assert found.facts.kind() == "ambiguous-keys"
    assert_same_tensors(state, torch.load("out.pt"))


def test_renamed_layers_are_kept_when_the_model_also_has_more(spec):
    state = {k.replace("blocks", "layers"): v for k, v in Tagger(depth=2).state_dict().items()}
    assert doctor.fix(save(state), "out.pt", model=spec(Tagger(depth=3)), unsafe=True).ok
    repaired = torch.load("out.pt")
    assert all(torch.equal(repaired[k.replace("layers", "blocks")], v) for k, v in state.items())


def test_a_neighbour_tells_which_look_alike_is_new(spec):
    saved, model = linears("a", "kept"), linears("first", "kept", "added")
    assert doctor.fix(save(saved.state_dict()), "out.pt", model=spec(model), unsafe=True).ok
    assert torch.equal(torch.load("out.pt")["first.weight"], saved.a.weight)


def test_a_prefix_is_mended_without_consent_and_the_split_with_it(spec):
    saved, model = linears("same"), linears("same", *"qkv")
    saved["qkv"] = nn.Linear(3, 9)
    save(nn.DataParallel(saved).state_dict())
    assert problems(doctor.fix("in.pt", "safe.pt", model=spec(model))) == ["missing-key"]
    assert doctor.fix("in.pt", "out.pt", model=spec(model), unsafe=True).ok
    assert torch.equal(torch.load("out.pt")["k.weight"], saved.qkv.weight[3:6])


def test_a_renamed_tensor_restores_its_tie(spec):
    original = Tagger(tie=True)
    save(
        {
            k.replace("embed", "words"): v
            for k, v in original.state_dict().items()
            if k != "out.weight"
        }
    )
    assert problems(doctor.inspect("in.pt", model=spec(Tagger(tie=True)))) == ["renamed-keys"]
    assert_repairs(spec, original, Tagger(tie=True), unsafe=True)


def trained(model, optimizer):
    optimizer.zero_grad()
    model(torch.ones(2, 3)).square().sum().backward()
    optimizer.step()
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict()}


@pytest.mark.parametrize("groups", [1, 2])
def test_optimizer_state_follows_a_transposition(spec, groups):
    def adam(model):
        parameters = list(model.parameters())
        return torch.optim.Adam([{"params": parameters[n::groups]} for n in range(groups)], lr=0.1)

    original = nn.Sequential(Transposed(3, 4), Transposed(4, 4))
    model = nn.Sequential(OrderedDict(a=nn.Linear(3, 4), b=nn.Linear(4, 4)))
    save(trained(original, first := adam(original)))
    assert doctor.fix("in.pt", "out.pt", model=spec(model), unsafe=True).ok
    repaired, second = torch.load("out.pt"), adam(model)
    model.load_state_dict(repaired["model"])
    second.load_state_dict(repaired["optimizer"])
    trained(original, first)
    trained(model, second)
    torch.testing.assert_close(model(torch.eye(3)), original(torch.eye(3)))


def test_optimizer_state_that_cannot_follow_is_said_not_to(spec):
    original = nn.Sequential(OrderedDict(qkv=nn.Linear(3, 9)))
    save(trained(original, torch.optim.Adam(original.parameters())))
    model = spec(linears(*"qkv"))
    assert (
        finding(doctor.inspect("in.pt", model=model), "missing-key").facts.optimizer_follows
        is False
    )
    assert doctor.fix("in.pt", "out.pt", model=model, unsafe=True).files[0].repairs
    before, after = (torch.load(path)["optimizer"]["state"] for path in ("in.pt", "out.pt"))
    torch.testing.assert_close(after, before)


def test_keras_names_for_layers_and_their_tensors(spec):
    original = Classifier()
    words = {"conv.weight": "c.kernel", "conv.": "c.", "bn.weight": "n.gamma", "bn.bias": "n.beta"}
    words |= {"bn.running_var": "n.moving_variance", "bn.running_": "n.moving_"}
    state = {k: v for k, v in original.state_dict().items() if "num_batches" not in k}
    for old, new in words.items():
        state = {key.replace(old, new): value for key, value in state.items()}
    state["c.kernel"] = state["c.kernel"].permute(2, 3, 1, 0).contiguous()
    assert_repairs(spec, original, Classifier(), save(state, "in.safetensors"), unsafe=True)


def test_a_fused_layer_that_has_the_name_of_one_part(spec):
    saved, model = linears("up", size=(3, 10)), linears("gate", "up", size=(3, 5))
    guessed(spec, saved.state_dict(), model)
    assert torch.equal(saved.up.weight, torch.cat([model.gate.weight, model.up.weight]))


def test_a_linear_layer_over_patches_becomes_a_convolution(spec):
    saved, model, patch = nn.Linear(12, 5), nn.Conv2d(3, 5, 2), torch.randn(3, 2, 2)
    guessed(spec, saved.state_dict(), model)
    torch.testing.assert_close(model(patch).flatten(), saved(patch.flatten()))


def test_a_norm_goes_with_its_convolution_wherever_that_is_declared(spec):
    def units(*kernels):
        return nn.Sequential(
            *(nn.Sequential(nn.Conv1d(2, 2, k), nn.BatchNorm1d(2)) for k in kernels)
        )

    saved, model = (
        nn.ModuleDict({"old": units(1, 3, 5)}),
        nn.ModuleDict(zip("abc", units(3, 5, 1), strict=True)),
    )
    for unit in saved.old:
        nn.init.normal_(unit[1].weight)
    guessed(spec, saved.state_dict(), model)
    assert_same_tensors(saved.old[0].state_dict(), model.c.state_dict())


def test_a_feed_forward_layer_as_large_as_the_fused_attention(spec):
    saved = linears(*"qkv", "o")
    saved["grow"] = nn.Linear(3, 9)
    model = nn.ModuleDict({"attn": nn.MultiheadAttention(3, 1), "linear1": nn.Linear(3, 9)})
    guessed(spec, saved.state_dict(), model)
    assert torch.equal(model.linear1.weight, saved.grow.weight)


def test_one_guess_does_not_make_sorted_keys_look_ordered(spec):
    saved, model = linears("left", "right"), linears("one", "two")
    saved["a"], model["z"] = nn.Linear(2, 5), nn.Linear(2, 5)
    report = doctor.fix(
        save(saved.state_dict(), "in.safetensors"), "out.pt", model=spec(model), unsafe=True
    )
    assert finding(report, "missing-key").facts.kind() == "ambiguous-keys"
    assert {"z.bias", "left.bias"} < torch.load("out.pt").keys()


def test_a_gpt_2_block_becomes_torchs_encoder_layer(spec):
    config = transformers.GPT2Config(
        n_embd=8, n_inner=24, n_head=2, n_layer=1, activation_function="relu"
    )
    saved = transformers.GPT2Model(config).h[0].eval()
    for parameter in saved.parameters():
        nn.init.normal_(parameter, std=0.3)
    model = nn.TransformerEncoderLayer(8, 2, 24, batch_first=True, norm_first=True).eval()
    guessed(spec, saved.state_dict(), model)
    x = torch.randn(2, 1, 8)
    torch.testing.assert_close(model(x), saved(x))


@pytest.mark.parametrize("names", [("a", "b"), ("fc1", "fc2")])
@pytest.mark.parametrize("head", ["head", "classifier"])
def test_a_bias_is_not_moved_to_another_layer_that_both_sides_have(spec, names, head):
    def build(biases, last):
        layers = {name: nn.Linear(4, 4, bias) for name, bias in zip(names, biases, strict=True)}
        return nn.ModuleDict(layers | {last: nn.Linear(4, 3)})

    state = build((False, True), head).state_dict()
    model = spec(build((True, False), "head"))
    assert doctor.inspect(save(state), model=model).files[0].next is None
    doctor.fix("in.pt", "out.pt", model=model, unsafe=True)
    fixed = torch.load("out.pt")
    assert all(torch.equal(fixed[f"{name}.weight"], state[f"{name}.weight"]) for name in names)
    assert not torch.equal(fixed[f"{names[0]}.bias"], state[f"{names[1]}.bias"])
    assert torch.equal(fixed["head.weight"], state[f"{head}.weight"])


def test_norms_are_not_swapped_because_the_other_one_is_affine(spec):
    def build(first):
        norms = (nn.BatchNorm1d(4, affine=affine) for affine in (first, not first))
        return nn.ModuleDict(zip(("norm1", "norm2"), norms, strict=True))

    report = doctor.inspect(save(build(True).state_dict()), model=spec(build(False)))
    assert {f.rule for f in report.findings} == {"missing-key", "unexpected-key"}
