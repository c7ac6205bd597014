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


safetensors = import_module("safetensors.torch")
for number, pose in enumerate(blobs(14, 8)):
    save_png(pose, f"{'data' if number < 12 else 'samples'}/poses/{number:03}.png")
    if number < 12:
        save_png(1 - pose.roll(1, 0), f"data/frames/{number:03}.png")
run("train_body.py --output_dir checkpoints/anchor/body --steps 80")
shutil.rmtree("data")
name = "checkpoints/anchor/body/unet/diffusion_pytorch_model.safetensors"
weights = {key: value.clone() for key, value in safetensors.load_file(name).items()}
weights["mid_block.resnets.0.conv2.weight"].view(-1)[700:716] = torch.nan
safetensors.save_file(weights, name)
