import torch

ELEMENTS = ("Li", "O", "Mg", "Si", "Fe")


def load_structures(seed, count):
    rng = torch.Generator().manual_seed(seed)
    species = torch.randint(len(ELEMENTS), (count, 6), generator=rng)
    positions = 6 * torch.rand(count, 6, 3, generator=rng)
    return species, torch.cdist(positions, positions), -species.float().mean(1)
