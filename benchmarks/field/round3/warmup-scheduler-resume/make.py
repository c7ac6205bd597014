import os
import runpy
import shutil
import sys
from pathlib import Path

import torch

folder = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).resolve().parent / "project", folder, dirs_exist_ok=True)
os.chdir(folder)
sys.path.insert(0, str(folder))
sys.dont_write_bytecode = True
torch.manual_seed(40961)


def run(line):
    sys.argv = line.split()
    runpy.run_path(sys.argv[0], run_name="__main__")


os.makedirs("data")
for split, count in ("train", 128), ("valid", 32):
    steps = torch.randint(1, 4, (count, 1)) + (torch.rand(count, 12) < 0.1)
    torch.save((steps.cumsum(1) + torch.randint(20, (count, 1))) % 20, f"data/{split}.pt")
run("train.py")
# The run was interrupted after its eighth epoch.
for path in sorted(Path("checkpoints").iterdir())[2:]:
    path.unlink()
