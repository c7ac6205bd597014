"""Objects that turn up in checkpoints, each with the plain data that it should become."""

import argparse
import collections
import datetime
import decimal
import fractions
import pathlib
import pickle
import types
import uuid

import addict
import easydict
import ml_collections
import munch
import numpy as np
import torch
import yacs.config
from omegaconf import OmegaConf


class Settings(dict):
    """The attribute dict that people write for themselves."""

    def __init__(self, **entries):
        super().__init__(entries)
        self.__dict__ = self


class Foreign:
    def __init__(self, **attributes):
        vars(self).update(attributes)


class Tally(dict):
    """A dict with more to it than its items."""


def _records():
    kind = [("n", ">i2"), ("inner", [("x", "f4"), ("name", "U2")])]
    return np.array([(1, (0.5, "é"))], kind)


_ZONE = datetime.timezone(datetime.timedelta(hours=2))
_GRID = np.arange(6).reshape(2, 3)
_CONFIG = {"lr": 0.1, "layers": [1, {"x": None}], "same": "${lr}", "needed": "???"}
_WORDS = [["a", "bé"], ["", "c"]]
# By the name of the kind: (object, its plain form)
EXAMPLES = {
    "NumPy scalar": [
        *((kind(3), kind(3).item()) for kind in (np.float16, np.float32, np.float64, np.uint64)),
        *((kind(1), kind(1).item()) for kind in (np.int8, np.bool_, np.complex64)),
        (np.str_("é"), "é"),
        (np.str_(""), ""),
        (np.bytes_(b"\xff"), b"\xff"),
        *((np.datetime64(text), text) for text in ("1969-07", "2020-02-29T12:30:01.000000001")),
        (np.timedelta64(1500, "ms"), 1.5),
    ],
    "NumPy array": [
        *(
            (_GRID.astype(t), torch.from_numpy(_GRID.astype(t)))
            for t in ["?", "u1", "u4", "i8", "f2", "c16"]
        ),
        (np.asfortranarray(_GRID), torch.from_numpy(_GRID)),
        (_GRID.astype(">f4"), torch.from_numpy(_GRID).float()),
        (np.zeros((0, 2), "f4"), torch.zeros(0, 2)),
        (np.array(2.5), torch.tensor(2.5, dtype=torch.float64)),
        (np.arange(2000), torch.arange(2000)),
        (np.array(_WORDS, order="F"), _WORDS),
        (np.array(_WORDS, object, order="F"), _WORDS),
        (np.array({"a": np.int8(1)}), {"a": 1}),
        (_records(), [(1, (0.5, "é"))]),
        (np.array(["2020-01-02", "NaT"], "M8[D]"), ["2020-01-02", None]),
    ],
    "NumPy dtype": [(np.dtype("f4"), "float32")],
    "Namespace": [
        (argparse.Namespace(a=argparse.Namespace()), {"a": {}}),
        (types.SimpleNamespace(a=1), {"a": 1}),
    ],
    "path": [
        (pathlib.Path("a/b"), str(pathlib.Path("a/b"))),
        (pathlib.PurePosixPath("/a b/é"), "/a b/é"),
        (pathlib.PureWindowsPath("C:/a/b"), "C:\\a\\b"),
    ],
    "defaultdict": [(collections.defaultdict(list, a=[1]), {"a": [1]})],
    "deque": [(collections.deque([1, 2], 5), [1, 2]), (collections.deque(), [])],
    "frozenset": [(frozenset([np.int8(1)]), {1})],
    "range": [(range(1, 7, 2), [1, 3, 5])],
    "empty byte string": [(b"", b"")],
    "OmegaConf container": [(OmegaConf.create(_CONFIG), _CONFIG)],
    "OmegaConf value": [(OmegaConf.create([pathlib.Path("a"), b"x"]), ["a", b"x"])],
    "ConfigDict": [(ml_collections.ConfigDict({"a": {"b": 1}}), {"a": {"b": 1}})],
    "date": [
        (value, value.isoformat())
        for value in (
            datetime.date(2020, 1, 2),
            datetime.time(1, 2),
            datetime.datetime(2020, 1, 2, 3, 4, 5, 6, _ZONE),
        )
    ],
    "timedelta": [(datetime.timedelta(days=1, microseconds=5), 86400.000005)],
    "exact number": [(decimal.Decimal("0.10"), "0.10"), (fractions.Fraction(1, 3), "1/3")],
    "UUID": [(uuid.UUID(int=5), str(uuid.UUID(int=5)))],
    "attribute dict": [
        (easydict.EasyDict(a={"b": 0.5}, c={}), {"a": {"b": 0.5}, "c": {}}),
        (munch.Munch(a=1), {"a": 1}),
        (munch.DefaultMunch(5, a=1), {"a": 1}),
        (addict.Dict(a={"b": 1}), {"a": {"b": 1}}),
        (yacs.config.CfgNode({"a": {}}), {"a": {}}),
        (Settings(a=1), {"a": 1}),
        # Lightning's AttributeDict is pickled as this is.
        (Tally(a=1), {"a": 1}),
    ],
}


class _Python2Pickler(pickle._Pickler):
    """Writes bytes as Python 2 wrote its `str`."""

    def save_bytes(self, data):
        short = len(data) < 256
        size = len(data).to_bytes(1 if short else 4, "little")
        self.write((pickle.SHORT_BINSTRING if short else pickle.BINSTRING) + size + data)

    dispatch = pickle._Pickler.dispatch | {bytes: save_bytes}


PYTHON_2 = types.SimpleNamespace(__name__="pickle", Pickler=_Python2Pickler, dump=pickle.dump)
