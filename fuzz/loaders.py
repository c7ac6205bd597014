"""For each format, how its own library writes a small checkpoint and opens one."""

import ctypes
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save


class Library(NamedTuple):
    # The checkpoint's name, and the files to damage, as a glob beside it.
    name: str
    victims: str
    save: Callable[[Path], object]
    load: Callable[[Path], object]


def _model() -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3)).eval()


def _training_state() -> dict[str, object]:
    model = _model()
    return {
        "model": model.state_dict(),
        "optimizer": torch.optim.SGD(model[0].parameters()).state_dict(),
        "gain": nn.Parameter(torch.ones(2)),
        "others": [{1}, torch.Size([2]), torch.device("cpu"), b"ab", 1j, torch.float16],
    }


def _save_unchecked(path: Path) -> None:
    """Without checksums, a mutation reaches the pickle parser instead of ending at the CRC."""
    with torch.utils.serialization.config.patch("save.compute_crc32", False):
        torch.save(_training_state(), path)


def _load_torch(path: Path) -> object:
    """A machine that has the tagged device is assumed: only an unknown device is refused."""

    def stay(storage: object, tag: str) -> object:
        if tag != "cpu" and torch.device(tag).type == "cpu":
            raise RuntimeError(f"torch.load cannot restore {tag}")
        return storage

    return torch.load(path, map_location=stay)


def _load_npz(path: Path) -> object:
    with np.load(path) as arrays:
        return [arrays[name].shape for name in arrays]


def _save_gguf(path: Path) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_token_list(["a", "b"])
    writer.add_custom_alignment(32)
    writer.add_uint32("a.1", 1)
    writer.add_array("a.2", [1, 2])
    kind = gguf.GGMLQuantizationType.Q8_0
    writer.add_tensor("t.1", gguf.quantize(np.ones((1, 32), "f4"), kind), raw_dtype=kind)
    writer.add_tensor("t.2", np.ones((2, 3), "f2"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class _GgufOptions(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p))


def _load_gguf(path: Path) -> None:
    """GGML_LIBRARY may name llama.cpp's libggml-base, which is stricter than its Python reader."""
    if "GGML_LIBRARY" not in os.environ:
        gguf.GGUFReader(path)
        return
    ggml = ctypes.CDLL(os.environ["GGML_LIBRARY"])
    ggml.gguf_init_from_file.restype = ctypes.c_void_p
    opened = ggml.gguf_init_from_file(os.fsencode(path), _GgufOptions(True, None))
    if not opened:
        raise RuntimeError("llama.cpp refuses the file")
    ggml.gguf_free(ctypes.c_void_p(opened))


def _save_distributed(path: Path) -> None:
    state = {"model": _model()[0].state_dict(), "epoch": 3, "losses": [torch.ones(1)]}
    # A relative name, because the metadata records it.
    os.chdir(path.parent)
    dcp.save(state, checkpoint_id=path.name, no_dist=True)


def _save_shards(path: Path) -> None:
    path.mkdir()
    names = {f"w{n}": f"model-0000{n}-of-00002.safetensors" for n in (1, 2)}
    for key, name in names.items():
        safetensors.torch.save_file({key: torch.ones(2)}, path / name, {"format": "pt"})
    index = {"metadata": {"total_size": 16}, "weight_map": names}
    (path / "model.safetensors.index.json").write_text(json.dumps(index))


def _load_shards(path: Path) -> object:
    from transformers.utils.hub import get_checkpoint_shard_files

    files, _ = get_checkpoint_shard_files(str(path), str(path / "model.safetensors.index.json"))
    return [safetensors.torch.load_file(file) for file in files]


LIBRARIES = {
    "torch-zip": Library("a.pt", "a.pt", lambda p: torch.save(_training_state(), p), _load_torch),
    "torch-zip-unchecked": Library("a.pt", "a.pt", _save_unchecked, _load_torch),
    "torch-legacy": Library(
        "a.pt",
        "a.pt",
        lambda p: torch.save(_training_state(), p, _use_new_zipfile_serialization=False),
        _load_torch,
    ),
    "torchscript": Library(
        "a.pt", "a.pt", lambda p: torch.jit.script(_model()[0]).save(p), torch.jit.load
    ),
    "safetensors": Library(
        "a.safetensors",
        "a.safetensors",
        lambda p: safetensors.torch.save_file(_model().state_dict(), p, {"format": "pt"}),
        safetensors.torch.load_file,
    ),
    "npy": Library("a.npy", "a.npy", lambda p: np.save(p, np.ones((2, 3), "f4")), np.load),
    "npz": Library("a.npz", "a.npz", lambda p: np.savez(p, w=np.ones(2), s=["a"]), _load_npz),
    "npz-deflated": Library(
        "a.npz", "a.npz", lambda p: np.savez_compressed(p, w=np.ones(2), b=[1]), _load_npz
    ),
    "gguf": Library("a.gguf", "a.gguf", _save_gguf, _load_gguf),
    "distributed-metadata": Library(
        "a", "a/.metadata", _save_distributed, lambda p: dcp_to_torch_save(p, f"{p}.pt")
    ),
    "distributed-chunks": Library(
        "a", "a/*.distcp", _save_distributed, lambda p: dcp_to_torch_save(p, f"{p}.pt")
    ),
    "shard-index": Library("a", "a/*.json", _save_shards, _load_shards),
}
