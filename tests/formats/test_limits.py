"""Input past a limit, given to a process whose memory and processor time are capped."""

import gzip
import json
import os
import struct
import sys
import zipfile

import pytest
import torch

from tests.support import process
from tests.support.files import read, records_of, save, with_pickle, write, write_zip

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
CAPS = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (768 << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 30,) * 2)
"""


def capped(*words):
    return process.run(*words, setup=CAPS, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})


def _zip_bomb():
    write_zip("in.pt", records_of(save({"w": torch.ones(1)})), zipfile.ZIP_DEFLATED)
    data = bytearray(read("in.pt"))
    struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, 0xF000_0000)
    return write("in.pt", bytes(data))


def _high_rank():
    shape = [1] * 65
    return save({"w": torch.ones(1).as_strided(shape, shape)})


PAST_A_LIMIT = {
    "depth": lambda: with_pickle(b"\x80\x02N" + b"\x85" * 100_000 + b"."),
    "stack": lambda: with_pickle(b"\x80\x02" + b"(" * 4_000_000 + b"."),
    "stack that is folded again": lambda: with_pickle(b"\x80\x02(" + b"N" * 2_000_001 + b"t."),
    # Running these would take more memory than the cap allows.
    "opcodes": lambda: with_pickle(b"\x80\x02]" + (b"(" + b"}" * 998 + b"e") * 20_001 + b"."),
    "integer": lambda: with_pickle(b"\x80\x02\x8b\xff\xff\xff\x7f."),
    "key": lambda: save({"k" * 70_000: torch.ones(1)}),
    "rank": _high_rank,
    "tensors": lambda: write("in.gguf", struct.pack("<4sIQQ", b"GGUF", 3, 2**60, 0)),
    "header": lambda: write("in.safetensors", struct.pack("<Q", 2**31) + b'{"a": {}}'),
    "zip": _zip_bomb,
    "gzip": lambda: write("in.pt", gzip.compress(b"PK\3\4" + bytes(1 << 24)) * 80),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused(limit):
    result = capped("inspect", PAST_A_LIMIT[limit](), "--format", "json")
    (found,) = json.loads(result.stdout)["files"][0]["findings"]
    assert (result.returncode, found["rule"], result.stderr) == (1, "over-limit", "")


def test_a_tiny_file_that_expands_to_400_terabytes_is_reported_and_not_written():
    save({"w": torch.ones(1).expand(10**7, 10**7)})
    assert "363.8 TiB" in capped("inspect", "in.pt", "--stats").stdout
    assert capped("diff", "in.pt", "in.pt").returncode == 0
    result = capped("fix", "--in", "in.pt", "--out", "out.safetensors")
    assert (result.returncode, os.listdir()) == (2, ["in.pt"])
    assert "past the limit" in " ".join(result.stderr.split())


def test_sharing_that_spells_billions_of_keys_stays_small():
    nest = [torch.ones(1)]
    for _ in range(60):
        nest = [nest, nest]
    assert capped("check", save(nest)).returncode == 0
