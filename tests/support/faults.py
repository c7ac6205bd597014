"""Checkpoints of a small model with any mix of the usual faults."""

import argparse
import pickle

import numpy as np
import torch
from hypothesis import strategies as st

from tests.support.files import flip_bit, offset_of, read, save, save_sharded, write
from tests.support.models import Tagger

_UP = "blocks.0.up.weight"
STATE_FAULTS = {
    "strided": lambda s: s | {_UP: s[_UP].t().contiguous().t()},
    "expanded": lambda s: s | {"blocks.0.mix.bias": torch.ones(1).expand(6)},
    "sliced": lambda s: s | {"blocks.0.norm.bias": torch.randn(900)[:6]},
    "transposed": lambda s: s | {_UP: s[_UP].t().contiguous()},
    "unsqueezed": lambda s: s | {"blocks.1.up.bias": s["blocks.1.up.bias"][None]},
    "resized": lambda s: s | {"blocks.1.down.bias": torch.randn(9)},
    "huge": lambda s: s | {"blocks.1.norm.weight": torch.full((6,), 1e6)},
    "nan": lambda s: s | {"blocks.1.norm.bias": torch.full((1,), torch.nan).expand(6)},
    "profiled": lambda s: s | {"blocks.total_ops": torch.ones(1)},
    "normed": lambda s: _replaced(
        s, "blocks.0.down", weight_g=torch.rand(6, 1), weight_v=torch.randn(6, 18)
    ),
    "quantized": lambda s: _replaced(
        s, "blocks.0.mix", weight=torch.eye(6).char(), weight_scale=torch.rand(6)
    ),
    "split": lambda s: _replaced(s, "blocks.1.up", **{f"w{r}": torch.randn(6, 6) for r in "qkv"}),
    "grown": lambda s: s | dict.fromkeys(("embed.weight", "out.weight"), torch.randn(8, 6)),
    "extra": lambda s: s | {"aux.weight": torch.randn(5, 7)},
    "missing": lambda s: {k: v for k, v in s.items() if k != "blocks.1.mix.weight"},
    "tie dropped": lambda s: {k: v for k, v in s.items() if k != "out.weight"},
    "renamed": lambda s: {k.replace("down", "project"): v for k, v in s.items()},
    "wrapped": lambda s: {f"module.{k}": v for k, v in s.items()},
}


def _replaced(state, layer, **parts):
    kept = {key: tensor for key, tensor in state.items() if key != f"{layer}.weight"}
    return kept | {f"{layer}.{name}": part for name, part in parts.items()}


def _dense(state):
    return {key: tensor.contiguous().clone() for key, tensor in state.items()}


def _npz(state):
    np.savez("in.npz", **{key: tensor.numpy() for key, tensor in state.items()})
    return "in.npz"


def _flipped(state):
    state = _dense(state)
    return flip_bit(save(state), offset_of("in.pt", next(iter(state.values()))))


CONTAINERS = {
    "zip": save,
    "legacy": lambda s: save(s, legacy=True),
    "protocol 4": lambda s: save(s, "in", pickle_protocol=4),
    "pickle": lambda s: write("in.pkl", pickle.dumps(s)),
    "trainer": lambda s: save({"model": s, "epoch": 3}, "last.pth.tar"),
    "objects": lambda s: save({"model": s, "args": argparse.Namespace(), "best": np.float32(1)}),
    "unknown object": lambda s: save({"model": s, "act": torch.nn.functional.relu}),
    "two models": lambda s: save({"model": s, "ema": _dense(s), "act": torch.nn.functional.relu}),
    "safetensors": lambda s: save(_dense(s), "in.safetensors"),
    "wrong suffix": lambda s: write("in.safetensors", read(save({"model": s, "epoch": 3}))),
    "shards": lambda s: save_sharded(_dense(s)).partition("/")[0],
    "npz": _npz,
    "cut": lambda s: write("in.pt", read(save(s))[:-3000]),
    "flipped bit": _flipped,
}


@st.composite
def faulty_checkpoints(draw):
    """Return a function that writes the checkpoint, and gives its path and its model."""
    faults = draw(st.sets(st.sampled_from(list(STATE_FAULTS)), max_size=3))
    container = draw(st.sampled_from(list(CONTAINERS)))

    def make():
        state = dict(Tagger(tie=True).state_dict())
        for name in filter(faults.__contains__, STATE_FAULTS):
            state = STATE_FAULTS[name](state)
        return CONTAINERS[container](state), Tagger(tie=True)

    make.__name__ = make.__qualname__ = f"{container} with {sorted(faults)}"
    return make
