"""Checkpoints, whole and damaged, made by their formats' own libraries."""

import io
import json
import os
import struct
import zipfile
from pathlib import Path
from unittest import mock

import safetensors.torch
import torch


def save(value, path="in.pt", *, legacy=False, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if str(path).endswith(".safetensors"):
        safetensors.torch.save_file(value, path, **options)
    else:
        torch.save(value, path, _use_new_zipfile_serialization=not legacy, **options)
    return str(path)


def saved_bytes(value, **options):
    buffer = io.BytesIO()
    torch.save(value, buffer, **options)
    return buffer.getvalue()


def write(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data.encode() if isinstance(data, str) else data)
    return str(path)


def read(path):
    return Path(path).read_bytes()


def listing(folder="."):
    """Return every file under a folder, with its bytes."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {os.path.relpath(path, folder): path.read_bytes() for path in files}


def weights(count=3):
    return {f"layers.{number}.weight": torch.randn(8, 16) for number in range(count)}


def transposed():
    return {"w": torch.randn(6, 4).t(), "b": torch.randn(4)}


def save_from_gpu(value, path="in.pt", **options):
    with mock.patch("torch.serialization.location_tag", return_value="cuda:0"):
        return save(value, path, **options)


def offset_of(path, tensor):
    """Return where a contiguous tensor's values lie in a file."""
    return read(path).index(tensor.numpy().tobytes())


def flip_bit(path, offset, bit=0):
    data = bytearray(read(path))
    data[offset] ^= 1 << bit
    return write(path, bytes(data))


def records_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_zip(path, records, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in records.items():
            archive.writestr(name, data)
    return str(path)


def with_pickle(data, path="in.pt", storages=()):
    """Write a torch archive around any pickle."""
    records = {f"a/data/{key}": payload for key, payload in enumerate(storages)}
    return write_zip(path, {"a/data.pkl": data, **records, "a/version": "3\n"})


def write_safetensors(header, data, path="in.safetensors"):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return write(path, struct.pack("<Q", len(text)) + text + data)


def save_sharded(state, folder="model", suffix=".safetensors"):
    """Write one shard for each key, as transformers names them. Returns the index's path."""
    stem = "model" if suffix == ".safetensors" else "pytorch_model"
    weight_map = {}
    for number, (key, tensor) in enumerate(state.items(), start=1):
        weight_map[key] = f"{stem}-{number:05d}-of-{len(state):05d}{suffix}"
        save({key: tensor}, f"{folder}/{weight_map[key]}")
    write(f"{folder}/config.json", "{}")
    index = {"metadata": {"total_size": 0}, "weight_map": weight_map}
    return write(f"{folder}/{stem}{suffix}.index.json", json.dumps(index, indent=1))


def load_sharded(folder):
    """Load as a loader that trusts the index does."""
    (index,) = Path(folder).glob("*.index.json")
    weight_map = json.loads(index.read_text())["weight_map"]
    return {key: torch.load(f"{folder}/{name}")[key] for key, name in weight_map.items()}


class RunsCommand:
    """Leaves a file called `ran` behind if it is ever unpickled."""

    def __reduce__(self):
        return os.system, ("touch ran",)
