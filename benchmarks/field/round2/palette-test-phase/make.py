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


for split, count in ("train", 16), ("test", 3):
    for number, picture in enumerate(blobs(count, 8)):
        shade = picture[:1]
        save_png(
            0.2 * picture + 0.8 * torch.cat([shade, shade**2, 0.4 * (1 - shade)]),
            f"datasets/{split}/{number:02}.png",
        )
run("run.py -p train -c config/colorization.json")
config = Path("config/colorization.json")
config.write_text(config.read_text().replace('"resume_state": null', '"resume_state": "100"'))
