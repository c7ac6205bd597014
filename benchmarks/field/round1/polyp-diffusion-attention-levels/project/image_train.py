import argparse
from pathlib import Path

import torch
from guided_diffusion.script_util import model_defaults
from guided_diffusion.unet import UNetModel

parser = argparse.ArgumentParser()
parser.add_argument("--out", type=Path, required=True)
for name, default in model_defaults().items():
    kind = (lambda word: word == "True") if isinstance(default, bool) else type(default)
    parser.add_argument(f"--{name}", type=kind, default=default)
args = parser.parse_args()
torch.manual_seed(0)
model = UNetModel(**{name: getattr(args, name) for name in model_defaults()})
optimizer = torch.optim.AdamW(model.parameters(), 5e-3)
for _ in range(10):
    clean = torch.rand(2, 4, 1, 1).expand(-1, -1, args.image_size, args.image_size)
    noise, t = torch.randn(clean.shape), torch.rand(2, 1, 1, 1)
    optimizer.zero_grad()
    (model(clean + t * noise, t)[:, :4] - noise).square().mean().backward()
    optimizer.step()
args.out.parent.mkdir(parents=True, exist_ok=True)
torch.save(model.state_dict(), args.out)
