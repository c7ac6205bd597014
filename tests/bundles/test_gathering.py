"""A folder of pieces is read as the whole, and `fix` writes that whole."""

import os
import pickle
import shutil

import gguf
import numpy as np
import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from safetensors.torch import load_file, save_file
from torch import nn
from torch.distributed.tensor import (
    DTensor,
    Partial,
    Replicate,
    Shard,
    distribute_tensor,
    init_device_mesh,
)
from torch.distributed.tensor.placement_types import _StridedShard
from torch.testing._internal.distributed.fake_pg import FakeStore

import checkpoint_doctor as doctor
from tests.support.files import read, save, write
from tests.support.judge import (
    assert_same,
    assert_same_tensors,
    finding,
    notes,
    problems,
    tensors_in,
    tied,
)


@pytest.fixture
def whole():
    """What the two ranks distributed."""
    torch.manual_seed(0)
    return {name: torch.randn(5, 7) for name in ("rows", "columns", "everywhere")}


def copy(saved, pattern):
    os.mkdir("set")
    return [shutil.copy(path, "set") for path in sorted(saved.parent.glob(pattern))]


def test_rank_files_keep_what_is_beside_the_weights(saved_by_two_ranks, whole):
    copy(saved_by_two_ranks, "run.rank*")
    assert problems(doctor.inspect("set")) == []
    assert doctor.fix("set", "out.pt").ok
    found = torch.load("out.pt")
    assert_same(whole, found["model"])
    assert found["trainer"]["epoch"] == 3


def test_rank_files_of_sharded_tensors(saved_by_two_ranks):
    paths = copy(saved_by_two_ranks, "run.sharded*")
    doctor.fix("set", "out.pt")
    rows = torch.load("out.pt")["w"].split(3)
    assert [len(own) for own in rows] == [3, 2]
    assert all(own.numpy().tobytes() in read(path) for own, path in zip(rows, paths, strict=True))


def on_four_ranks(make):
    for rank in range(4):
        dist.init_process_group("fake", rank=rank, world_size=4, store=FakeStore())
        try:
            save(make(init_device_mesh("cpu", (2, 2))), f"set/model_world_size_4_rank_{rank}.pt")
        finally:
            dist.destroy_process_group()


def test_rank_files_on_a_mesh_of_two_axes():
    layouts = [
        (Shard(0), Shard(1)),
        (Replicate(), Shard(0)),
        (Shard(1), Shard(1)),
        (_StridedShard(0, split_factor=2), Shard(0)),
    ]
    shapes = [(8, 6), (5, 7), (1, 3)]
    cases = {
        f"w{a}{b}": (torch.randn(s), p) for a, s in enumerate(shapes) for b, p in enumerate(layouts)
    }

    def make(mesh):
        state = {
            n: distribute_tensor(t, mesh, p, src_data_rank=None) for n, (t, p) in cases.items()
        }
        return state | {"tied": state["w00"]}

    on_four_ranks(make)
    assert doctor.fix("set", "out.pt").ok
    found = torch.load("out.pt")
    assert tied(found.pop("tied"), found["w00"])
    assert_same_tensors({name: tensor for name, (tensor, _) in cases.items()}, found)
    os.remove("set/model_world_size_4_rank_0.pt")
    measured = finding(doctor.fix("set", "less.pt"), "shard-index").facts.measured
    assert measured == {"pieces": 4, "absent": ["rank 0"]}


def test_a_partial_sum_is_refused():
    on_four_ranks(
        lambda mesh: {"w": DTensor.from_local(torch.ones(2), mesh, [Partial(), Shard(0)])}
    )
    assert finding(doctor.fix("set", "out.pt"), "shard-index").facts.measured == {"key": "w"}
    assert not os.path.exists("out.pt")


def test_distributed_safetensors(saved_by_two_ranks, whole):
    paths = copy(saved_by_two_ranks, "run.safetensors/*")
    assert "last ranks' files would not show" in notes(doctor.fix("set", "out.safetensors"))
    assert_same_tensors(whole, load_file("out.safetensors"))
    os.remove(paths[0])
    assert "gap" in finding(doctor.fix("set", "less.safetensors"), "shard-index").facts.measured


def cut_model(ranks=2):
    layers = {"up": nn.Linear(6, 24), "down": nn.Linear(24, 6), "norm": nn.LayerNorm(6)}
    model, axes = nn.ModuleDict(layers), {"up.weight": 0, "up.bias": 0, "down.weight": 1}
    nn.init.zeros_(model.up.bias)
    for rank in range(ranks):
        own = {
            name: tensor.chunk(ranks, axes[name])[rank].clone() if name in axes else tensor
            for name, tensor in model.state_dict().items()
        }
        save(own, f"set/consolidated.{rank:02d}.pth")
    return model


@pytest.mark.parametrize("ranks", [2, 4, 5])
def test_the_model_tells_the_axes(ranks, spec):
    model = cut_model(ranks)
    assert problems(doctor.check("set", model=spec(model))) == []
    assert doctor.fix("set", "out.pt", model=spec(model)).ok
    assert_same_tensors(model.state_dict(), torch.load("out.pt"))


def test_without_a_model_the_axes_are_not_guessed(cli):
    cut_model()
    assert doctor.check("set").ok
    refusal = cli("fix", "--in", "set", "--out", "out.pt")
    assert refusal.status != 0
    assert "along which axis" in refusal.said
    # A bias of zeros has equal pieces, and is no replica for that.
    write("set/params.json", '{"dim": 6}')
    assert cli("fix", "--in", "set", "--out", "out.pt").status == 2
    assert len(finding(doctor.inspect("set"), "ungathered-shards").facts.measured["tensors"]) == 1
    assert not os.path.exists("out.pt")


def test_metas_params_tell_the_axes():
    state = {
        "wq.weight": torch.randn(8, 8),
        "wo.weight": torch.randn(8, 8),
        "norm.weight": torch.ones(8),
    }
    for rank in (0, 1):
        own = {
            "wq.weight": state["wq.weight"].chunk(2)[rank],
            "wo.weight": state["wo.weight"].chunk(2, 1)[rank],
        }
        save(state | own, f"set/consolidated.0{rank}.pth")
    write("set/params.json", '{"dim": 8,}')
    assert "params.json cannot tell the axes: line 1" in notes(doctor.inspect("set"))
    write("set/params.json", '{"dim": 8.0}')
    assert doctor.fix("set", "out.pt").ok
    assert_same_tensors(state, torch.load("out.pt"))


def test_a_lost_last_rank_and_replicas_that_differ(spec):
    model = cut_model(3)
    piece = torch.load("set/consolidated.02.pth")
    os.remove("set/consolidated.02.pth")
    report = doctor.fix("set", "out.pt", model=spec(model), unsafe=True)
    measured = finding(report, "ungathered-shards").facts.measured
    assert measured["expected"] not in (None, measured["found"])
    save(piece | {"norm.bias": torch.ones(6)}, "set/consolidated.02.pth")
    report = doctor.fix("set", "out.pt", model=spec(model), unsafe=True)
    measured = finding(report, "ungathered-shards").facts.measured
    assert measured == {"key": "norm.bias", "found": (6,), "expected": (6,)}
    assert not os.path.exists("out.pt")


def write_gguf(path, **options):
    writer, dice = gguf.GGUFWriter(path, "llama", **options), np.random.default_rng(0)
    writer.add_array("words", ["a", "bé"])
    for number in range(4):
        writer.add_tensor(f"t{number}", dice.random((3, number + 1), "f4"))
    kind = gguf.GGMLQuantizationType.Q8_0
    writer.add_tensor("q", gguf.quantize(dice.random((2, 32), "f4"), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.parametrize(
    "options", [{}, {"small_first_shard": True}, {"endianess": gguf.GGUFEndian.BIG}]
)
def test_a_split_gguf_becomes_the_file_that_was_never_split(options):
    os.mkdir("set")
    write_gguf("set/m.gguf", split_max_tensors=2, **options)
    write_gguf("whole.gguf", endianess=options.get("endianess", gguf.GGUFEndian.LITTLE))
    assert doctor.fix("set", "out.gguf", ignore="byte-order").ok
    assert read("out.gguf") == read("whole.gguf")
    os.remove(f"set/{max(os.listdir('set'))}")
    assert not doctor.fix("set", "less.gguf").ok
    assert not os.path.exists("less.gguf")


def own_values():
    return torch.full((2,), float(dist.get_rank()))


@pytest.mark.parametrize(
    ("own", "key"),
    [
        (lambda mesh: {"expert": own_values()}, "expert"),
        (lambda mesh: {"later": torch.ones(2)} if dist.get_rank() == 3 else {}, "later"),
        (lambda mesh: {"copy": DTensor.from_local(own_values(), mesh, [Replicate()] * 2)}, "copy"),
        (lambda mesh: {"beside": {"loss": own_values()}}, "beside/loss"),
    ],
)
def test_what_differs_between_ranks_is_not_taken_from_one(own, key):
    def state(mesh):
        return {"w": DTensor.from_local(torch.ones(1), mesh, [Shard(0)] * 2)} | own(mesh)

    os.mkdir("set")
    on_four_ranks(state)
    assert finding(doctor.fix("set", "out.pt", fail_on="info"), "ungathered-shards").keys == (key,)
    assert not os.path.exists("out.pt")
    assert doctor.inspect("set").ok == (key == "beside/loss")
    doctor.fix("set", "out.pt", salvage=True)
    assert [name for name, _ in tensors_in(torch.load("out.pt"))] == ["w"]


def test_running_statistics_are_the_first_ranks():
    def state(mesh):
        weight = DTensor.from_local(torch.ones(1), mesh, [Shard(0)] * 2)
        return {"w": weight, "norm.running_mean": own_values()}

    os.mkdir("set")
    on_four_ranks(state)
    assert "norm.running_mean" in notes(doctor.inspect("set"))
    assert doctor.fix("set", "out.pt").ok
    assert torch.load("out.pt")["norm.running_mean"].tolist() == [0, 0]


@pytest.mark.parametrize("second", [1.0, 2.0])
def test_replicas_in_distributed_safetensors_must_agree(second):
    os.mkdir("set")
    offsets = {"DCP_SHARDING_INFO": '{"w": {"saved_offsets": [0]}}'}
    for rank, value in enumerate([1.0, second], start=1):
        name = f"set/shard-{rank:05d}-model-00001-of-00001.safetensors"
        save_file({"w": torch.full((2,), value)}, name, offsets)
    assert doctor.fix("set", "out.pt").ok == os.path.exists("out.pt") == (second == 1)


@pytest.mark.parametrize("second", [1.0, 2.0])
def test_ranks_that_saved_a_distributed_checkpoint_alone_must_agree(second):
    os.mkdir("set")
    for rank, value in enumerate([1.0, second]):
        dcp.save({"w": torch.full((2,), value)}, checkpoint_id=f"rank{rank}", no_dist=True)
        metadata = pickle.loads(read(f"rank{rank}/.metadata"))
        for place in metadata.storage_data.values():
            place.relative_path = f"__{rank}_0.distcp"
        write(f"set/__{rank}.metadata", pickle.dumps(metadata))
        shutil.copy(f"rank{rank}/__0_0.distcp", f"set/__{rank}_0.distcp")
    assert doctor.fix("set", "out.pt").ok == os.path.exists("out.pt") == (second == 1)


def test_pieces_of_a_fused_layer_are_not_laid_end_to_end(spec):
    for rank in range(2):
        save({"gate_up_proj.weight": torch.randn(4, 6)}, f"set/consolidated.{rank:02d}.pth")
    model = spec(nn.ModuleDict({"gate_up_proj": nn.Linear(6, 8, bias=False)}))
    with pytest.raises(doctor.DoctorError, match="gate_up_proj"):
        doctor.fix("set", "out.pt", model=model)
