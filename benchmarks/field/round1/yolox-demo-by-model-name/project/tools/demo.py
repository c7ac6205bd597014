import argparse
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1]))
from yolox.exp import get_exp

parser = argparse.ArgumentParser()
parser.add_argument("demo", choices=["image"])
parser.add_argument("-n", "--name", help="model name")
parser.add_argument("-f", "--exp_file", help="experiment file")
parser.add_argument("-c", "--ckpt")
parser.add_argument("--path", default="assets/dog.jpg")
args = parser.parse_args()
exp = get_exp(args.exp_file, args.name)
model = exp.get_model().eval()
ckpt = torch.load(args.ckpt, map_location="cpu")
model.load_state_dict(ckpt["model"])
image = torch.tensor(np.array(Image.open(args.path).resize(exp.test_size))).permute(2, 0, 1) / 255
with torch.no_grad():
    out = model(image[None])[0]
print(f"RESULT {out[:, :4].sum():.4f} {out[:, 4].sum():.4f} {out[:, 5:].amax(1).sum():.4f}")
