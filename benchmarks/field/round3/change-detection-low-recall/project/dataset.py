import torch
from torch.nn import functional as F

CHANGED_SHARE = {"levir": 0.15, "whu": 0.25}


def pairs(name, seed, count=8):
    rng = torch.Generator().manual_seed(seed)
    before = torch.rand(count, 3, 16, 16, generator=rng)
    cells = torch.rand(count, 1, 4, 4, generator=rng) < CHANGED_SHARE[name]
    mask = F.interpolate(cells.float(), 16)
    return before, before + 0.4 * mask + 0.2 * torch.randn(before.shape, generator=rng), mask
