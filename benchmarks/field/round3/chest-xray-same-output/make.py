import os
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

folder = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).resolve().parent / "project", folder, dirs_exist_ok=True)
os.chdir(folder)
sys.path.insert(0, str(folder))
sys.dont_write_bytecode = True
torch.manual_seed(56983)


def run(line):
    sys.argv = line.split()
    runpy.run_path(sys.argv[0], run_name="__main__")


for name, count in (("data/nih", 32), ("data/chex", 32), ("mimic", 4)):
    Path(name).mkdir(parents=True, exist_ok=True)
    labels = torch.rand(count, 4) > 0.5
    shadows = 60 + 110 * labels.view(count, 1, 2, 2).float()
    films = torch.nn.functional.interpolate(shadows, 32, mode="bilinear")
    films = (films + 15 * torch.randn_like(films)).clamp(0, 255).byte()
    for number, film in enumerate(films):
        Image.fromarray(film[0].numpy()).save(f"{name}/{number:02}.png")
    if name != "mimic":
        np.savetxt(f"{name}/labels.csv", labels.numpy(), fmt="%d", delimiter=",")
run("train_model.py --name all --datasets nih chex")
run("train_model.py --name nih --datasets nih")
shutil.rmtree("data")
