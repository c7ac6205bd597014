import torch


def people(seed, count=4):
    rng = torch.Generator().manual_seed(seed)
    heatmaps = torch.rand(count, 16, 12, 12, generator=rng) ** 8
    return torch.nn.functional.interpolate(heatmaps[:, :3], scale_factor=2), heatmaps
