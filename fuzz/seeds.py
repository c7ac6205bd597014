"""Small valid files of every format, for the fuzzer and the mutation tests to start from."""

import argparse
import gzip
import pickle
import shutil
import struct
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import nn

import checkpoint_doctor as doctor


def make_seeds(folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3)).eval()
    flat = {"fc.weight": torch.randn(3, 2).t(), "fc.bias": torch.ones(1).expand(2)}
    mixed = {
        "model": model.state_dict(),
        "optimizer": torch.optim.Adam(model.parameters()).state_dict(),
        "args": argparse.Namespace(flat=flat, tags={1}),
        "sparse": torch.eye(2).to_sparse(),
        "quantized": torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.qint8),
    }
    torch.save(mixed, folder / "zip.pt")
    torch.save(model, folder / "module.pt", pickle_protocol=4)
    # Without checksums, a mutation reaches the pickle parser instead of ending at the CRC.
    with torch.utils.serialization.config.patch("save.compute_crc32", False):
        torch.save(mixed, folder / "unchecked.pt")
        torch.jit.script(model).save(folder / "script.pt")
        torch.export.save(torch.export.export(model, (torch.ones(2, 2),)), folder / "program.pt2")
    torch.save(mixed, folder / "legacy.pt", _use_new_zipfile_serialization=False)
    (folder / "plain.pkl").write_bytes(pickle.dumps(flat))
    safetensors.torch.save_file(model.state_dict(), folder / "flat.safetensors")
    np.save(folder / "array.npy", np.ones((2, 3), ">f4").T)
    np.savez_compressed(folder / "arrays.npz", w=np.ones((2, 3)).T, s=np.array(["a"]))
    doctor.fix(folder / "plain.pkl", folder / "sharp.dat", to="torchsharp", force=True)
    (folder / "tiny.gguf").write_bytes(_gguf())
    (folder / "wrapped.gz").write_bytes(gzip.compress((folder / "zip.pt").read_bytes(), mtime=0))
    shutil.make_archive(str(folder / "wrapped"), "tar", folder, "flat.safetensors")
    return sorted(folder.iterdir())


def _gguf() -> bytes:
    pair = struct.pack("<Q1sIIQ2B", 1, b"k", 9, 0, 2, 1, 2)
    tensor = struct.pack("<Q1sIQIQ", 1, b"w", 1, 2, 0, 0)
    return (struct.pack("<4sIQQ", b"GGUF", 3, 1, 1) + pair + tensor).ljust(96, b"\0") + bytes(8)
