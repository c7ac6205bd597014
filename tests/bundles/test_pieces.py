"""A piece is named as one and never fixed, and a complete set of pieces passes the gate."""

import os
import re
import shutil
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch import nn

import checkpoint_doctor as doctor
from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.files.locate import locate
from tests.bundles.make_zero import FOLDER
from tests.support.files import save, save_sharded, weights
from tests.support.judge import finding, problems

RULE = "ungathered-shards"


def copy_of(ending):
    def copy(saved):
        for path in saved.parent.glob(f"run.{ending}"):
            shutil.copy(path, "set")

    return copy


def split_gguf(_=None, name="set/m.gguf", count=3):
    writer = gguf.GGUFWriter(name, "llama", split_max_tensors=3 if count > 3 else 1)
    for number in range(count):
        writer.add_tensor(f"t{number}", np.ones(8, "f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def zero(stage):
    shutil.copytree(FOLDER / f"stage{stage}/global_step2", "set", dirs_exist_ok=True)


# How to make a set, one piece of it, and another whose loss shows.
SETS = {
    "gguf": (split_gguf, "m-00001-of-00003.gguf", "m-00003-of-00003.gguf"),
    "dtensor": (copy_of("rank*"), "run.rank0.pt", "run.rank1.pt"),
    "safetensors": (
        copy_of("safetensors/*"),
        "shard-00002-model-00001-of-00001.safetensors",
        "shard-00001-model-00001-of-00001.safetensors",
    ),
    "zero-2": (
        lambda _: zero(2),
        "zero_pp_rank_0_mp_rank_00_optim_states.pt",
        "zero_pp_rank_1_mp_rank_00_optim_states.pt",
    ),
    "zero-3": (
        lambda _: zero(3),
        "zero_pp_rank_0_mp_rank_00_model_states.pt",
        "zero_pp_rank_0_mp_rank_00_optim_states.pt",
    ),
    "consolidated": (
        lambda _: [save(weights(), f"set/consolidated.0{rank}.pth") for rank in (0, 1)],
        "consolidated.01.pth",
        "consolidated.00.pth",
    ),
    "shards": (
        lambda _: save_sharded(weights(2), "set"),
        "model-00001-of-00002.safetensors",
        "model-00002-of-00002.safetensors",
    ),
}


@pytest.fixture(params=SETS)
def piece_and_other(request, saved_by_two_ranks):
    make, piece, other = SETS[request.param]
    os.mkdir("set")
    make(saved_by_two_ranks)
    return f"set/{piece}", f"set/{other}"


def test_a_set_passes_the_gate_until_a_piece_is_lost(piece_and_other):
    piece, other = piece_and_other
    assert problems(doctor.check("set")) == []
    assert doctor.check(piece).ok
    os.remove(other)
    assert not doctor.check("set").ok
    assert finding(doctor.inspect(piece), RULE).facts.absent


def test_a_piece_is_named_with_or_without_a_model(piece_and_other, spec):
    piece, _ = piece_and_other
    assert finding(doctor.inspect(piece), RULE).facts.kind() == "one-piece"
    model = spec(nn.Linear(2, 2))
    assert problems(doctor.inspect(piece, model=model)) == [RULE]
    (hushed,) = doctor.inspect(piece, model=model, ignore=RULE).files
    assert not hushed.fits
    assert "not judged against the model" in " ".join(hushed.notes)


@pytest.mark.parametrize("extract", [False, True])
def test_a_piece_is_never_fixed(piece_and_other, extract, cli):
    words = ["fix", "--in", piece_and_other[0], *["--extract"] * extract]
    for more in (["--out", "out.pt"], ["--dry-run"], ["--in-place", "--ignore", RULE]):
        assert cli(*words, *more).status != 0
    assert not os.path.exists("out.pt")
    salvaged = cli(*words, "--out", "out.pt", "--salvage")
    assert salvaged.status != 0
    assert "Fixed" not in salvaged.said
    assert "a bug" not in salvaged.said


def test_a_rank_file_shows_the_rows_that_it_holds(saved_by_two_ranks):
    for rank, rows in enumerate((3, 2)):
        report = doctor.inspect(f"{saved_by_two_ranks}.rank{rank}.pt")
        shapes = {tensor.key: tensor.shape for tensor in report.files[0].tensors}
        assert shapes["model/rows"] == (rows, 7)
        assert f"holds [{rows}, 7] of [5, 7]" in finding(report, RULE).facts.what
        assert problems(report) == [RULE]


def test_a_file_of_sharded_tensors_is_a_piece(saved_by_two_ranks):
    report = doctor.check(f"{saved_by_two_ranks}.sharded1.pt")
    assert re.findall(r"\d+", finding(report, RULE).facts.what)[:2] == ["1", "2"]
    # Its pickle calls getattr, which could fetch anything, so that is never excused.
    assert "builtins.getattr" in str(finding(report, "needs-unsafe-load").facts.as_data())


def test_a_replica_is_not_a_piece(saved_by_two_ranks):
    report = doctor.inspect(f"{saved_by_two_ranks}.replica1.pt")
    assert RULE not in [found.rule for found in report.findings]


def test_two_saves_of_one_rank_are_not_a_set(saved_by_two_ranks):
    for epoch in (0, 1):
        shutil.copy(f"{saved_by_two_ranks}.rank0.pt", f"epoch{epoch}.pt")
    assert problems(doctor.check("epoch0.pt")) == [RULE]


def test_a_lone_first_rank_says_that_more_may_exist(saved_by_two_ranks):
    os.mkdir("set")
    copy_of("safetensors/shard-00001*")(saved_by_two_ranks)
    assert not finding(doctor.inspect("set"), RULE).facts.counted
    assert not doctor.fix("set", "out").ok


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_whole_tensors_from_the_distributed_writer_are_healthy():
    dcp.save(weights(), storage_writer=dcp.HuggingFaceStorageWriter("out"), no_dist=True)
    assert not doctor.inspect("out").findings


def test_a_part_of_another_split_is_noticed():
    split_gguf(name="a.gguf")
    split_gguf(name="b.gguf", count=9)
    os.replace("b-00002-of-00003.gguf", "a-00002-of-00003.gguf")
    assert problems(doctor.inspect("a-00001-of-00003.gguf")) == [RULE]


def test_a_distcp_file_points_to_its_folder(saved_by_two_ranks):
    report = doctor.fix(saved_by_two_ranks / "__0_0.distcp", "out.pt")
    assert finding(report, RULE).offers_fix
    with locate(saved_by_two_ranks / "__0_0.distcp") as place:
        assert open_checkpoint(place).piece.whole_path == str(saved_by_two_ranks)
    assert not Path("out.pt").exists()


def shards_from_zero(lost, key="layers.{}.mlp.weight"):
    for number in {0, 1, 2} - {lost}:
        name = f"set/model-0000{number}-of-00002.safetensors"
        save({key.format(number): torch.ones(2)}, name)


@pytest.mark.parametrize("lost", [0, 1])
def test_shards_numbered_from_zero_that_lost_one(lost):
    shards_from_zero(lost)
    assert not doctor.fix("set", "out").ok
    assert not os.path.exists("out")


def test_shards_numbered_from_zero_get_their_index():
    shards_from_zero(None)
    assert doctor.fix("set", "out").ok
    assert len(doctor.inspect("out").files[0].tensors) == 3


def test_where_a_lost_shard_cannot_show_the_report_says_so(cli):
    shards_from_zero(0, key="w{}")
    for words in (["inspect", "set"], ["fix", "--in", "set", "--out", "out"]):
        assert "cannot show whether one more exists" in cli(*words).said


def test_a_folder_of_pieces_is_not_called_several_checkpoints():
    split_gguf(name="m.gguf")
    split_gguf(name="n.gguf")
    with pytest.raises(doctor.DoctorError, match="part 1 of 3 of a split GGUF"):
        doctor.inspect(".")


def test_a_sound_piece_is_not_called_healthy(cli):
    save_sharded(weights(), "set")
    shard = min(Path("set").glob("*-00001-*"))
    assert cli("inspect", shard).out.splitlines()[-1].startswith("Only a piece")
