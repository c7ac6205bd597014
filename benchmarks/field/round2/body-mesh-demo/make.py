import os
import runpy
import shutil
import sys
from pathlib import Path

import torch
from PIL import Image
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


def save_png(image, name):
    os.makedirs(os.path.dirname(name), exist_ok=True)
    Image.fromarray(image.mul(255).byte().movedim(0, 2).numpy()).save(name)


photos = blobs(66, 16)
for number in range(2):
    save_png(photos[64 + number], f"demo/images/{number:06}.png")
poses = (F.avg_pool2d(photos[:64], 8).flatten(1) - 0.5) @ torch.randn(12, 15)
torch.save((photos[:64], poses), "annotations.pt")
run("train.py smpler_x_s32 annotations.pt")
os.remove("annotations.pt")
