import torch
from torch.nn import functional as F


def mixtures(seed, count=4):
    rng = torch.Generator().manual_seed(seed)
    scene = F.interpolate(0.7 * torch.rand(count, 3, 8, 8, generator=rng), 16)
    glare = F.interpolate(0.3 * torch.rand(count, 3, 2, 2, generator=rng), 16, mode="bilinear")
    return scene + glare, scene, glare
