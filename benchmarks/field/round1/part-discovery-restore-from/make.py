import os
import runpy
import shutil
import sys
from importlib import import_module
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


for number, picture in enumerate(blobs(12, 16)):
    save_png(picture, f"data/CUB/{number:03}.png")
net = import_module("models.model_factory").PartNet(3)
optimizer = torch.optim.Adam(net.parameters(), 0.01)
for _ in range(10):
    batch = blobs(8, 16)
    optimizer.zero_grad()
    F.cross_entropy(net(batch).mean((2, 3)), batch.mean((2, 3)).argmax(1)).backward()
    optimizer.step()
os.makedirs("pretrained")
torch.save(
    {k: v for k, v in net.state_dict().items() if k.startswith("backbone")},
    "pretrained/resnet50.pth",
)
run("train.py dataset=cub num_steps=60")
