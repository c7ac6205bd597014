import torch

DATASETS = {"ffhq_encode": 3, "cars_encode": 5}


def pictures(name, seed, size=16):
    side = DATASETS[name]
    coarse = torch.rand(4, 3, side, side, generator=torch.Generator().manual_seed(seed))
    return torch.nn.functional.interpolate(2 * coarse - 1, size, mode="bilinear")
