"""Makes the folder zero/ with DeepSpeed itself, which the tests do not need.

Each run is saved by real ranks on the CPU, beside what DeepSpeed's own converter makes of it.
docs/training.md says how to install DeepSpeed for this.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from torch import nn

FOLDER = Path(__file__).with_name("zero")
# The number of ranks, and DeepSpeed's settings. A small sub-group is cut within a group.
RUNS = {
    "stage1": (2, {"zero_optimization": {"stage": 1}}),
    "stage2": (3, {"zero_optimization": {"stage": 2}}),
    "stage2-bf16": (2, {"zero_optimization": {"stage": 2}, "bf16": {"enabled": True}}),
    "stage3": (3, {"zero_optimization": {"stage": 3, "sub_group_size": 10}}),
}
ENVIRONMENT = {"DS_ACCELERATOR": "cpu", "GLOO_SOCKET_IFNAME": "lo", "TORCHDYNAMO_DISABLE": "1"}


class Net(nn.Module):
    """It has a frozen layer, a shared weight, buffers, and sizes that no rank count divides."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(11, 5)
        self.frozen = nn.Linear(5, 7).requires_grad_(False)
        self.norm = nn.BatchNorm1d(7)
        self.hidden = nn.Linear(7, 5)
        self.head = nn.Linear(5, 11)
        self.head.weight = self.embed.weight

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        logits = self.head(self.hidden(self.norm(self.frozen(self.embed(ids)))))
        return nn.functional.cross_entropy(logits, ids)


def train(name: str, rank: int, scratch: str) -> None:
    import deepspeed

    ranks, settings = RUNS[name]
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    torch.distributed.init_process_group(
        "gloo", f"file://{scratch}/rendezvous", rank=rank, world_size=ranks
    )
    torch.manual_seed(0)
    net = Net().to(torch.bfloat16 if "bf16" in settings else torch.float32)
    trained = [parameter for parameter in net.parameters() if parameter.requires_grad]
    groups = [{"params": [p for p in trained if p.ndim == ndim]} for ndim in (2, 1)]
    config = {"train_micro_batch_size_per_gpu": 4, "zero_allow_untested_optimizer": True}
    engine, *_ = deepspeed.initialize(
        model=net, optimizer=torch.optim.AdamW(groups, lr=0.01), config=config | settings
    )
    torch.manual_seed(rank)
    for step in (1, 2):
        engine.backward(engine(torch.randint(11, (4,))))
        engine.step()
        if step == 2 or name == "stage1":
            engine.save_checkpoint(FOLDER / name)
    if rank == 0:
        from deepspeed.utils.zero_to_fp32 import get_fp32_state_dict_from_zero_checkpoint

        whole = get_fp32_state_dict_from_zero_checkpoint(FOLDER / name)
        torch.save({key: value.clone() for key, value in whole.items()}, FOLDER / f"{name}.pt")
        # DeepSpeed puts copies of its converters in every checkpoint.
        for script in (FOLDER / name).glob("*.py"):
            script.unlink()


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    for name, (ranks, _) in RUNS.items():
        with tempfile.TemporaryDirectory() as scratch:
            processes = [
                subprocess.Popen(
                    [sys.executable, "-P", __file__, name, str(rank), scratch],
                    env=os.environ
                    | ENVIRONMENT
                    | {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": str(ranks)},
                )
                for rank in range(ranks)
            ]
            if {process.wait() for process in processes} != {0}:
                sys.exit(f"{name} failed")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        train(sys.argv[1], int(sys.argv[2]), sys.argv[3])
    else:
        main()
