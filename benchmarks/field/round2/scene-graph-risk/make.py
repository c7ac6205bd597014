import os
import runpy
import shutil
import sys
from pathlib import Path

import torch
from torch.nn import functional as F

folder = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).resolve().parent / "project", folder, dirs_exist_ok=True)
os.chdir(folder)
sys.path.insert(0, str(folder))
sys.dont_write_bytecode = True
torch.manual_seed(58213)


def run(line):
    sys.argv = line.split()
    runpy.run_path(sys.argv[0], run_name="__main__")


os.makedirs("data")
for split, count in ("train", 96), ("test", 32):
    actors = F.one_hot(torch.randint(4, (count, 6)), 4).float()
    relations = (torch.rand(count, 3, 6, 6) < 0.25).float()
    danger = (relations[:, 0] @ actors)[:, :, 1].sum(1)
    torch.save((actors, relations, (danger > danger.median()).long()), f"data/{split}.pt")
run("train_model.py --yaml_path config/graph_learning.yaml")
os.remove("data/train.pt")
