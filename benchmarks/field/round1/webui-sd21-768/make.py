import os
import shutil
import sys
from importlib import import_module
from pathlib import Path

import torch
import yaml
from torch.nn import functional as F

folder = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).resolve().parent / "project", folder, dirs_exist_ok=True)
os.chdir(folder)
sys.path.insert(0, str(folder))
sys.dont_write_bytecode = True
torch.manual_seed(58213)


def blobs(count, side):
    return F.interpolate(torch.rand(count, 3, 4, 4), size=side, mode="bilinear")


config = yaml.safe_load(Path("configs/v2-inference-v.yaml").read_text())
model = import_module("ldm.ddpm").LatentDiffusion(**config["model"]["params"])
optimizer = torch.optim.Adam(model.parameters(), 5e-3)
for _ in range(200):
    colours = torch.randint(3, (16,))
    clean = 0.6 * blobs(16, 8) - 0.8 + F.one_hot(colours, 3)[:, :, None, None]
    context = model.encode([("red", "green", "blue")[c] for c in colours])
    t, noise = torch.randint(1000, (16,)), torch.randn_like(clean)
    level = model.alphas_cumprod[t].view(-1, 1, 1, 1)
    a, s = level.sqrt(), (1 - level).sqrt()
    optimizer.zero_grad()
    F.mse_loss(model.model(a * clean + s * noise, t, context), a * noise - s * clean).backward()
    optimizer.step()
os.makedirs("models/Stable-diffusion")
torch.save(
    {"state_dict": model.state_dict(), "global_step": 200},
    "models/Stable-diffusion/v2-1_768-ema-pruned.ckpt",
)
