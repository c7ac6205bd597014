"""Times a small transformer's training loop, alone and under `ckpt-doctor run`.

    python benchmarks/watching.py [PAIRS]

The loop resumes from a checkpoint and saves one every 50 steps. The model is tiny and spells out
its attention, so that the hooks weigh as much as they can.
"""

import statistics
import subprocess
import sys
import tempfile
import time

import torch
from torch import nn

WIDTH, HEADS, LENGTH, BATCH, WORDS, STEPS = 64, 4, 32, 8, 256, 600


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
    """Print the loop's seconds, and its last loss."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    blocks = (Block() for _ in range(4))
    model = nn.Sequential(nn.Embedding(WORDS, WIDTH), *blocks, nn.Linear(WIDTH, WORDS))
    optimizer = torch.optim.AdamW(model.parameters())
    torch.save(model.state_dict(), path)
    model.load_state_dict(torch.load(path))
    started, worked = time.perf_counter(), time.process_time()
    for step in range(1, STEPS + 1):
        words = torch.randint(WORDS, (BATCH, LENGTH))
        loss = nn.functional.cross_entropy(model(words).view(-1, WORDS), words.view(-1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 50 == 0:
            torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, path)
    print(time.perf_counter() - started, time.process_time() - worked, loss.item().hex())


def main(pairs: int) -> None:
    doctor = [sys.executable, "-m", "checkpoint_doctor", "run", "--"]
    runs: dict[str, list[list[str]]] = {"alone": [], "watched": []}
    with tempfile.TemporaryDirectory() as folder:
        loop = [sys.executable, __file__, "--train", f"{folder}/last.pt"]
        for _ in range(pairs):
            for name, command in (("alone", loop), ("watched", [*doctor, *loop])):
                done = subprocess.run(command, capture_output=True, text=True, check=True)
                runs[name].append(done.stdout.split())
    assert len({loss for rows in runs.values() for *_, loss in rows}) == 1, "the losses differ"
    for column, clock in enumerate(("elapsed", "the program's CPU time")):
        alone, watched = (statistics.median(float(r[column]) for r in rs) for rs in runs.values())
        print(f"{clock}: {alone:.2f} s alone, {watched:.2f} s watched, ratio {watched / alone:.3f}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--train"]:
        train(sys.argv[2])
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 5)
