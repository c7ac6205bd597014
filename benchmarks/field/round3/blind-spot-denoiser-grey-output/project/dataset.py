import torch


def noisy_images(seed, count=4):
    rng = torch.Generator().manual_seed(seed)
    coarse = 2 * torch.rand(count, 3, 4, 4, generator=rng) - 1
    clean = torch.nn.functional.interpolate(coarse, 20, mode="bilinear")
    return clean + 0.2 * torch.randn(clean.shape, generator=rng), clean


def blind_spots(images, ratio=0.9):
    mask = torch.rand_like(images) > ratio
    return torch.where(mask, images.roll((1, 2), (2, 3)), images), mask
