import argparse
from pathlib import Path

import numpy as np
import torch
from common.base import Demoer
from PIL import Image

parser = argparse.ArgumentParser()
parser.add_argument("--pretrained_model", default="smpler_x_b32")
parser.add_argument("--img_path", type=Path, required=True)
args = parser.parse_args()
torch.manual_seed(0)

model = Demoer(args.pretrained_model).make_model()
frames = np.stack([np.array(Image.open(file)) for file in sorted(args.img_path.glob("*.png"))])
with torch.no_grad():
    poses = model(torch.tensor(frames).movedim(3, 1) / 255)
np.save("demo/poses.npy", poses.numpy())
print(f"RESULT {poses[0, 0]:.4f} {poses[-1, -1]:.4f} {poses.std():.4f}")
