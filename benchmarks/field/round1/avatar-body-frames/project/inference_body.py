import argparse
from pathlib import Path

import torch
from networks import LEVELS, ControlNet, UNet, read_frames
from PIL import Image

parser = argparse.ArgumentParser()
parser.add_argument("--checkpoint", type=Path, required=True)
parser.add_argument("--poses", required=True)
args = parser.parse_args()
torch.set_grad_enabled(False)

unet = UNet.from_pretrained(args.checkpoint / "unet")
poses = read_frames(args.poses)
control = ControlNet.from_pretrained(args.checkpoint / "controlnet")(poses)
x = torch.randn(poses.shape, generator=torch.Generator().manual_seed(0))
for t in torch.arange(len(LEVELS)).flip(0):
    noise = unet(x, t, control)
    clean = ((x - (1 - LEVELS[t]).sqrt() * noise) / LEVELS[t].sqrt()).clamp(-1, 1)
    level = LEVELS[max(t - 1, 0)]
    x = level.sqrt() * clean + (1 - level).sqrt() * noise
video = ((clean + 1) * 127.5).byte().movedim(1, 3).numpy()
Path("output").mkdir(exist_ok=True)
for index, frame in enumerate(video):
    Image.fromarray(frame).save(f"output/{index:03}.png")
print(f"RESULT {video.mean():.4f} {video.std():.4f}")
