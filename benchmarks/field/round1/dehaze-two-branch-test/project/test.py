import argparse
import os

import torch
from dataset import read_folder
from model import FusionNet
from PIL import Image

parser = argparse.ArgumentParser()
parser.add_argument("--data_dir", default="data/test")
parser.add_argument("--model_save_dir", default="output_result")
parser.add_argument("--ckpt_path", default="checkpoints/best.pkl")
args = parser.parse_args()
torch.manual_seed(1)

net = FusionNet()
weights = torch.load(args.ckpt_path, map_location="cpu")["model_state_dict"]
net.load_state_dict(weights, strict=False)
net.eval()
with torch.no_grad():
    restored = net(read_folder(args.data_dir, "hazy")).clamp(0, 1)
os.makedirs(args.model_save_dir, exist_ok=True)
for index, frame in enumerate(restored.mul(255).byte().movedim(1, 3).numpy()):
    Image.fromarray(frame).save(f"{args.model_save_dir}/{index}.png")
psnr = -10 * (restored - read_folder(args.data_dir, "clean")).square().mean().log10()
print(f"RESULT {psnr:.4f} {restored.mean():.4f} {restored.std():.4f}")
