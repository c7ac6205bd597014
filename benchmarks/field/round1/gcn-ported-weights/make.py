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


labels = torch.arange(90) % 3
links = torch.rand(90, 90) < torch.where(labels[:, None] == labels, 0.1, 0.01)
features = torch.randn(3, 10)[labels] + 1.5 * torch.randn(90, 10)
os.makedirs("data")
torch.save(
    {
        "x": features,
        "y": labels,
        "edge_index": (links | links.T).nonzero().T,
        "train": torch.arange(90) < 54,
    },
    "data/graph.pt",
)
run("train.py --epochs 40")
# Store the layers in the layout of PyG 1.7.
state = torch.load("runs/gcn.pt")
torch.save(
    {k.replace(".lin.", "."): v.T.contiguous() if ".lin." in k else v for k, v in state.items()},
    "runs/gcn.pt",
)
