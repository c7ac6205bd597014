"""ZeRO folders that DeepSpeed wrote, against what its own converter made of them."""

import io
import os
import shutil
import zipfile
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file

import checkpoint_doctor as doctor
from checkpoint_doctor.files.sink import Sink
from tests.bundles.make_zero import FOLDER, RUNS, Net
from tests.support.files import RunsCommand, flip_bit, offset_of, read, save, write
from tests.support.judge import assert_same_tensors, finding, notes, problems, tied

OPTIMIZER = "zero_pp_rank_{}_mp_rank_00_optim_states.pt"


def copy(name):
    shutil.copytree(FOLDER / name, "run")
    return Path("run/global_step2")


@pytest.mark.parametrize("name", RUNS)
def test_the_weights_are_those_of_zero_to_fp32(name):
    expected = torch.load(FOLDER / f"{name}.pt")
    assert problems(doctor.check(FOLDER / name, resume=True)) == []
    assert "moments were left unread" in notes(doctor.fix(FOLDER / name, "out.pt"))
    found = torch.load("out.pt")
    assert_same_tensors(expected, found)
    assert tied(found["head.weight"], found["embed.weight"])
    doctor.fix(FOLDER / name / "global_step2", "out.safetensors", extract=True)
    assert_same_tensors(expected, load_file("out.safetensors"))
    assert doctor.diff(FOLDER / name, "out.pt").equal


def test_it_is_held_against_a_model_and_cast(spec):
    assert doctor.inspect(FOLDER / "stage3", model=spec(Net())).files[0].fits
    doctor.fix(FOLDER / "stage3", "out", dtype="bfloat16", to="safetensors", max_shard_size="1MB")
    expected = torch.load(FOLDER / "stage3.pt")["hidden.weight"].bfloat16()
    assert torch.equal(load_file("out/model.safetensors")["hidden.weight"], expected)


@pytest.mark.parametrize("name", ["stage2", "stage3"])
def test_every_file_is_missed_and_every_cut_is_seen(name):
    for path in copy(name).iterdir():
        whole = read(path)
        for kept in (whole[: len(whole) // 2], None):
            write(path, kept) if kept else os.remove(path)
            for report in (doctor.check("run"), doctor.fix("run", "out.pt", salvage=True)):
                assert not report.ok
                assert path.name in report.findings[0].message
            assert not os.path.exists("out.pt")
        write(path, whole)


def test_a_rank_from_another_step():
    step = copy("stage1")
    shutil.copy(f"run/global_step1/{OPTIMIZER.format(1)}", step)
    assert set(finding(doctor.fix("run", "out.pt"), "shard-index").facts.measured["steps"]) == {
        1,
        2,
    }
    assert doctor.check("run", resume=True).files[0].resume_from == "run/global_step1"


def test_a_model_file_from_another_step():
    step = copy("stage1")
    shutil.copy("run/global_step1/mp_rank_00_model_states.pt", step)
    stale = finding(doctor.inspect("run"), "shard-index").facts.measured["files"]
    assert set(map(os.path.basename, stale)) == {OPTIMIZER.format(0), OPTIMIZER.format(1)}


def test_a_file_left_from_a_run_on_more_ranks():
    shutil.copy(FOLDER / "stage2/global_step2" / OPTIMIZER.format(2), copy("stage1"))
    measured = finding(doctor.inspect("run"), "shard-index").facts.measured
    assert measured == {"ranks": 2, "surplus": [f"global_step2/{OPTIMIZER.format(2)}"]}


@pytest.mark.parametrize("text", ["global_step9", "", "../run"])
def test_latest_names_no_step(text):
    copy("stage2")
    write("run/latest", text)
    write("run/zero_to_fp32.py", "")
    assert finding(doctor.inspect("run"), "shard-index").facts.measured == {"tag": text}


def test_latest_with_a_line_break_or_absent():
    copy("stage2")
    write("run/latest", "\ufeffglobal_step2\r\n".encode())
    assert doctor.inspect("run").ok
    os.remove("run/latest")
    assert doctor.inspect("run").ok


def test_a_flipped_bit_in_the_flat_weights():
    path = copy("stage1") / OPTIMIZER.format(0)
    flip_bit(path, offset_of(path, torch.load(FOLDER / "stage1.pt")["embed.weight"][0].detach()))
    assert "embed.weight" in finding(doctor.fix("run", "out.pt"), "checksum-mismatch").keys
    assert not os.path.exists("out.pt")


def test_a_piece_points_to_its_folder(cli):
    words = doctor.inspect(copy("stage3") / OPTIMIZER.format(0)).files[0].next
    assert words[1:] == ("inspect", "run/global_step2")
    assert cli(*words[1:]).status == 0


def save_stage_3(state, ranks, moment=0.0, most_values=5, **extras):
    """Cut each parameter as DeepSpeed does. The fixtures show that it does so."""
    shutil.rmtree("made", ignore_errors=True)
    padded = [torch.cat([t.flatten(), t.new_zeros(-t.numel() % ranks)]) for t in state.values()]
    shapes = [{name: tensor.shape for name, tensor in state.items()}]
    for rank in range(ranks):
        flat = torch.cat([row.view(ranks, len(row) // ranks)[rank] for row in padded])
        inner = {"state": {0: {"exp_avg": flat + moment}}, "param_groups": []}
        groups = [part.clone() for part in flat.split(most_values)]
        zero = {"fp32_flat_groups": groups, "partition_count": ranks, "optimizer_state_dict": inner}
        save({"optimizer_state_dict": zero}, f"made/{OPTIMIZER.format(rank)}")
        model = {"module": {}, "buffer_names": [], "param_shapes": shapes} | extras
        save(model, f"made/zero_pp_rank_{rank}_mp_rank_00_model_states.pt")


@settings(max_examples=25)
@given(st.lists(st.lists(st.integers(0, 4), max_size=3), max_size=4), st.integers(1, 5))
def test_any_shapes_on_any_number_of_ranks(shapes, ranks):
    state = {f"p{number}": torch.randn(shape) for number, shape in enumerate([[2], *shapes])}
    save_stage_3(state, ranks)
    assert doctor.fix("made", "out.pt", force=True).ok
    assert_same_tensors(state, torch.load("out.pt"))


def test_large_weights_are_written_once(monkeypatch):
    state, written = {"w": torch.randn(1025, 513)}, []
    save_stage_3(state, 2, most_values=1 << 20)
    put = Sink.put
    monkeypatch.setattr(Sink, "put", lambda *a: (written.append(len(a[2])), put(*a))[1])
    assert doctor.fix("made", "out.safetensors").ok
    assert_same_tensors(state, load_file("out.safetensors"))
    assert sum(written) == os.path.getsize("out.safetensors")


def test_inspect_reads_the_moments_and_fix_does_not():
    save_stage_3({"w": torch.randn(9)}, 2, torch.nan)
    assert set(problems(doctor.inspect("made"))) == {"non-finite"}
    assert doctor.fix("made", "out.pt").ok


def test_a_command_in_a_ranks_pickle_is_reported():
    save_stage_3({"w": torch.randn(9)}, 2, client=RunsCommand())
    assert finding(doctor.check("made"), "needs-unsafe-load").severity == "error"


@pytest.mark.parametrize("shapes", [None, 3, [{"w": (-1,)}], [{"w": (10**18,)}], [{"w": "a"}]])
def test_broken_shapes_are_a_finding(shapes):
    save_stage_3({"w": torch.randn(9)}, 2, param_shapes=shapes)
    assert not doctor.inspect("made").ok


def test_inside_a_trainers_folder():
    shutil.copytree(FOLDER / "stage3", "checkpoint-2")
    write("checkpoint-2/trainer_state.json", '{"global_step": 2}')
    save({}, "checkpoint-2/rng_state_0.pth")
    for _ in ("without weights of its own", "with them"):
        report = doctor.check(".", resume=True)
        assert ({file.folder for file in report.files}, problems(report)) == ({"checkpoint-2"}, [])
        save({"w": torch.ones(2)}, "checkpoint-2/model.safetensors", metadata={"format": "pt"})
    os.remove(f"checkpoint-2/global_step2/{OPTIMIZER.format(1)}")
    assert problems(doctor.inspect("checkpoint-2", resume=True)) == ["shard-index"]


def test_a_buffer_that_differs_between_ranks_is_not_taken_from_one():
    for path in copy("stage3").glob("*model_states.pt"):
        with zipfile.ZipFile(io.BytesIO(read(path))) as old, zipfile.ZipFile(path, "w") as new:
            for name in old.namelist():
                data = old.read(name).replace(b"norm.running_mean", b"norm.codebook_row")
                new.writestr(name, data)
    found = finding(doctor.fix("run", "out.pt"), "ungathered-shards")
    assert found.keys == ("norm.codebook_row",) and not os.path.exists("out.pt")
