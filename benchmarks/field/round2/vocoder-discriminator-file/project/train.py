import argparse
import json
import shutil
from pathlib import Path

import torch
from models import Generator, discriminator

parser = argparse.ArgumentParser()
parser.add_argument("--config", type=Path, required=True)
parser.add_argument("--checkpoint_path", type=Path, default="cp_hifigan")
parser.add_argument("--steps", type=int, default=10)
a = parser.parse_args()
torch.manual_seed(1234)
h = json.loads(a.config.read_text())
generator, msd = Generator(h), discriminator()
optim_g = torch.optim.AdamW(generator.parameters(), 2e-3)
optim_d = torch.optim.AdamW(msd.parameters(), 2e-3)
for _ in range(a.steps):
    fake = generator(torch.randn(4, h["num_mels"], 12))
    real = (torch.rand(4, 1, 1) * torch.arange(fake.shape[-1])).sin()
    optim_d.zero_grad()
    ((msd(real) - 1).square() + msd(fake.detach()).square()).mean().backward()
    optim_d.step()
    optim_g.zero_grad()
    ((msd(fake) - 1).square().mean() + (fake - real).abs().mean()).backward()
    optim_g.step()
a.checkpoint_path.mkdir(exist_ok=True)
shutil.copy(a.config, a.checkpoint_path / "config.json")
torch.save({"generator": generator.state_dict()}, a.checkpoint_path / f"g_{a.steps:08d}")
rest = {
    "msd": msd.state_dict(),
    "optim_g": optim_g.state_dict(),
    "optim_d": optim_d.state_dict(),
    "steps": a.steps,
}
torch.save(rest, a.checkpoint_path / f"do_{a.steps:08d}")
