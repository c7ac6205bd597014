import argparse
from itertools import pairwise

import k_diffusion as kd
import torch
from safetensors.torch import load_file

parser = argparse.ArgumentParser()
parser.add_argument("--checkpoint", required=True)
parser.add_argument("--config", required=True)
parser.add_argument("-n", type=int, default=64)
parser.add_argument("--steps", type=int, default=8)
args = parser.parse_args()
config = kd.load_config(args.config)
inner_model = kd.InnerModel(config).eval().requires_grad_(False)
inner_model.load_state_dict(load_file(args.checkpoint))
torch.manual_seed(0)
sigmas = config["sigma_max"] * torch.logspace(0, -3, args.steps)
x = kd.noise(config, args.n) * sigmas[0]
for sigma, lower in pairwise(sigmas):
    x = kd.denoise(inner_model, config, x, sigma).lerp(x, lower / sigma)
print(f"RESULT {x.sum():.4f} {x.norm():.4f} {x.max():.4f}")
