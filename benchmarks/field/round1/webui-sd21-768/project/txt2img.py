import argparse
import os

import torch
from modules.sd_models import load_model
from PIL import Image

parser = argparse.ArgumentParser()
parser.add_argument("--ckpt", required=True)
parser.add_argument("--prompt", required=True)
parser.add_argument("--steps", type=int, default=10)
parser.add_argument("--seed", type=int, default=42)
args = parser.parse_args()

model = load_model(args.ckpt)
noise = torch.randn(1, 3, 8, 8, generator=torch.Generator().manual_seed(args.seed))
picture = model.ddim(noise, model.encode([args.prompt]), args.steps)[0].add(1).div(2).clamp(0, 1)
os.makedirs("outputs", exist_ok=True)
Image.fromarray(picture.mul(255).byte().movedim(0, 2).numpy()).save(f"outputs/{args.seed}.png")
print("RESULT", *(f"{v:.4f}" for v in [*picture.mean((1, 2)), picture.std()]))
