import argparse
from pathlib import Path

import torch
from networks import LEVELS, ControlNet, UNet, read_frames

parser = argparse.ArgumentParser()
parser.add_argument("--output_dir", type=Path, required=True)
parser.add_argument("--steps", type=int, default=60000)
args = parser.parse_args()

frames, poses = read_frames("data/frames"), read_frames("data/poses")
unet, controlnet = UNet(), ControlNet()
optimizer = torch.optim.AdamW([*unet.parameters(), *controlnet.parameters()], 3e-3)
for t in torch.randint(len(LEVELS), (args.steps,)):
    noise = torch.randn_like(frames)
    noisy = LEVELS[t].sqrt() * frames + (1 - LEVELS[t]).sqrt() * noise
    optimizer.zero_grad()
    (unet(noisy, t, controlnet(poses)) - noise).square().mean().backward()
    optimizer.step()
unet.save_pretrained(args.output_dir / "unet")
controlnet.save_pretrained(args.output_dir / "controlnet")
