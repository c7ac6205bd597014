import argparse
import copy

import k_diffusion as kd
import torch

parser = argparse.ArgumentParser()
parser.add_argument("--config", required=True)
parser.add_argument("--name", default="model")
parser.add_argument("--save-every", type=int, default=6)
parser.add_argument("--end-step", type=int, default=12)
args = parser.parse_args()
torch.manual_seed(0)
config = kd.load_config(args.config)
model = kd.InnerModel(config)
model_ema = copy.deepcopy(model).requires_grad_(False)
opt = torch.optim.AdamW(model.parameters(), 0.01)
for step in range(1, args.end_step + 1):
    reals, sigma = kd.noise(config, 8).cumsum(-1).tanh(), torch.randn(8, 1, 1, 1).exp()
    denoised = kd.denoise(model, config, reals + sigma * kd.noise(config, 8), sigma)
    opt.zero_grad()
    (denoised - reals).square().mean().backward()
    opt.step()
    for average, current in zip(model_ema.parameters(), model.parameters(), strict=True):
        average.lerp_(current.detach(), 0.2)
    if step % args.save_every == 0:
        state = {
            "config": config,
            "model": model.state_dict(),
            "model_ema": model_ema.state_dict(),
            "opt": opt.state_dict(),
            "step": step,
        }
        torch.save(state, f"{args.name}_{step:08}.pth")
