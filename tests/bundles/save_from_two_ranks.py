"""One of two gloo ranks that save a distributed checkpoint, and pieces beside it: RANK FOLDER."""

import os
import sys

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed._shard.sharded_tensor import empty
from torch.distributed._shard.sharding_spec import ChunkShardingSpec
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

rank, folder = int(sys.argv[1]), sys.argv[2]
os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
dist.init_process_group("gloo", f"file://{folder}.rendezvous", rank=rank, world_size=2)
mesh = init_device_mesh("cpu", (2,))
torch.manual_seed(0)
placements = {"rows": Shard(0), "columns": Shard(1), "everywhere": Replicate()}
model = {name: distribute_tensor(torch.randn(5, 7), mesh, [p]) for name, p in placements.items()}
state = {"model": model, "trainer": {"epoch": 3, "losses": [torch.ones(()), *torch.randn(3, 99)]}}
dcp.save(state, checkpoint_id=folder)
torch.save(state, f"{folder}.rank{rank}.pt")
writer = dcp.HuggingFaceStorageWriter(f"{folder}.safetensors", save_distributed=True)
dcp.save(model, storage_writer=writer)
torch.save({"w": model["everywhere"]}, f"{folder}.replica{rank}.pt")
sharded = empty(ChunkShardingSpec(0, ["rank:0/cpu", "rank:1/cpu"]), 5, 7)
sharded.local_shards()[0].tensor.normal_()
torch.save({"w": sharded}, f"{folder}.sharded{rank}.pt")
dist.destroy_process_group()
