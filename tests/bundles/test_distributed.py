import os
import pickle
import shutil

import pytest
import torch
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save

import checkpoint_doctor as doctor
from tests.support.files import flip_bit, read, write
from tests.support.judge import assert_same_tensors, finding, tensors_in


@pytest.fixture
def expected(saved_by_two_ranks):
    shutil.copytree(saved_by_two_ranks, "run")
    dcp_to_torch_save("run", "gathered_by_torch.pt")
    return torch.load("gathered_by_torch.pt")


def test_a_folder_is_gathered_as_torch_gathers_it(expected):
    assert [file.path for file in doctor.check("run").files] == ["run"]
    assert doctor.fix("run", "out.pt").ok
    gathered = torch.load("out.pt")
    assert_same_tensors(dict(tensors_in(expected)), dict(tensors_in(gathered)))
    assert gathered["trainer"]["epoch"] == 3

    assert doctor.fix("run", "out.safetensors", extract=True).ok
    assert_same_tensors(expected["model"], torch.load("out.safetensors"))


@pytest.mark.parametrize(("row", "where"), [(2, {"overlap": (2, 0)}), (None, {"gap": (3, 0)})])
def test_gaps_and_overlaps_between_chunks_are_named(expected, row, where):
    metadata = pickle.loads(read("run/.metadata"))
    chunks = metadata.state_dict_metadata["model.rows"].chunks
    if row is None:
        chunks.pop()
    else:
        chunks[1].offsets = torch.Size([row, 0])
    write("run/.metadata", pickle.dumps(metadata))
    found = finding(doctor.inspect("run"), "shard-index")
    assert found.keys == ("model/rows",)
    assert found.facts.measured == {"key": "model/rows", **where}


def test_a_lost_rank_names_the_tensors_that_it_shared_in(expected):
    os.remove("run/__1_0.distcp")
    lost = finding(doctor.fix("run", "out.pt", salvage=True), "shard-index").keys
    assert {"model/rows", "model/columns"} <= set(lost)
    kept = {key: tensor for key, tensor in tensors_in(expected) if key not in lost}
    assert_same_tensors(kept, dict(tensors_in(torch.load("out.pt"))))


def test_a_flipped_bit_in_a_chunk_names_its_tensor(expected):
    chunk = expected["model"]["rows"][3:].numpy().tobytes()
    flip_bit("run/__1_0.distcp", read("run/__1_0.distcp").index(chunk))
    assert finding(doctor.check("run"), "checksum-mismatch").keys == ("model/rows",)


def test_a_save_that_did_not_finish_is_truncated(expected):
    os.remove("run/.metadata")
    assert finding(doctor.inspect("run"), "truncated").severity == "error"
