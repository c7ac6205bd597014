import argparse

import torch

DEFAULTS = {
    "image_size": 64,
    "num_channels": 16,
    "num_heads": 4,
    "class_cond": False,
    "use_scale_shift_norm": True,
    "use_new_attention_order": False,
    "noise_schedule": "linear",
}


def parse(**more):
    parser = argparse.ArgumentParser()
    for name, default in (DEFAULTS | more).items():
        kind = (lambda word: word.lower() == "true") if isinstance(default, bool) else type(default)
        parser.add_argument(f"--{name}", default=default, type=kind)
    return parser.parse_args()


def alphas_cumprod(schedule):
    if schedule == "cosine":
        return torch.linspace(0.03, 1.5, 50).cos().square()
    return (1 - torch.linspace(0.002, 0.15, 50)).cumprod(0)
