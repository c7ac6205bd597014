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


def blobs(count, side):
    return F.interpolate(torch.rand(count, 3, 4, 4), size=side, mode="bilinear")


labels = torch.arange(64) % 3
pictures = blobs(64, 8) * 0.8 - 0.9 + F.one_hot(labels, 3)[:, :, None, None]
torch.save((pictures, labels), "imagenet.pt")
run(
    "image_train.py --data imagenet.pt --image_size 128 --class_cond True --num_heads 4 --steps 200"
)
os.remove("imagenet.pt")
