"""Times a small transformer's training loop, alone and under `ckpt-doctor run`.

    python benchmarks/watching.py [PAIRS]

The loop resumes from a checkpoint and saves one every 50 steps. The model is tiny and spells out
its attention, so that the hooks weigh as much as they can. The two programs take turns, ten steps
at a time, since a shared machine's speed drifts by more than the hooks cost.
"""

import statistics
import subprocess
import sys
import tempfile
import time

import torch
from torch import nn

WIDTH, HEADS, LENGTH, BATCH, WORDS, STEPS = 64, 4, 32, 8, 256, 600
STEPS_IN_A_TURN = 10


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH)
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = self.qkv(self.norm(x)).chunk(3, -1)
        q, k, v = (part.view(BATCH, LENGTH, HEADS, -1).transpose(1, 2) for part in parts)
        mixed = (q @ k.transpose(-1, -2)).softmax(-1) @ v
        x = x + mixed.permute(0, 2, 1, 3).contiguous().view(BATCH, LENGTH, WIDTH)
        return x + self.mlp(x)


def train(path: str) -> None:
    """Wait for a line before each turn. Print its seconds, and its last loss."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    blocks = (Block() for _ in range(4))
    model = nn.Sequential(nn.Embedding(WORDS, WIDTH), *blocks, nn.Linear(WIDTH, WORDS))
    optimizer = torch.optim.AdamW(model.parameters())
    torch.save(model.state_dict(), path)
    model.load_state_dict(torch.load(path))
    print("ready", flush=True)
    for step in range(1, STEPS + 1):
        if step % STEPS_IN_A_TURN == 1:
            input()
            started = time.perf_counter()
        words = torch.randint(WORDS, (BATCH, LENGTH))
        loss = nn.functional.cross_entropy(model(words).view(-1, WORDS), words.view(-1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 50 == 0:
            torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, path)
        if step % STEPS_IN_A_TURN == 0:
            print(time.perf_counter() - started, loss.item().hex(), flush=True)


def ratio_of_a_pair(folder: str) -> float:
    doctor = [sys.executable, "-m", "checkpoint_doctor", "run", "--"]
    loop = [sys.executable, __file__, "--train"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with (
        subprocess.Popen([*loop, f"{folder}/a.pt"], text=True, **pipes) as alone,
        subprocess.Popen([*doctor, *loop, f"{folder}/b.pt"], text=True, **pipes) as watched,
    ):
        totals = {alone: 0.0, watched: 0.0}
        assert all(program.stdout.readline() for program in totals)
        for _ in range(STEPS // STEPS_IN_A_TURN):
            losses = set()
            for program in totals:
                print(file=program.stdin, flush=True)
                seconds, loss = program.stdout.readline().split()
                totals[program] += float(seconds)
                losses.add(loss)
            assert len(losses) == 1, "the losses differ"
    return totals[watched] / totals[alone]


def main(pairs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        ratios = sorted(ratio_of_a_pair(folder) for _ in range(pairs))
    print(f"median ratio {statistics.median(ratios):.3f}, from {ratios[0]:.3f} to {ratios[-1]:.3f}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--train"]:
        train(sys.argv[2])
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 5)
