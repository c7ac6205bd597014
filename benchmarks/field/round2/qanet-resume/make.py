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
torch.manual_seed(58213)


def run(line):
    sys.argv = line.split()
    runpy.run_path(sys.argv[0], run_name="__main__")


os.makedirs("datasets")
for split, count in ("train", 256), ("dev", 64):
    contexts, answers = torch.rand(count, 10).argsort(1)[:, :6], torch.randint(6, (count,))
    torch.save((contexts, contexts.gather(1, answers[:, None]), answers), f"datasets/{split}.pt")
run("QANet_main.py --use_ema --epochs 10")
