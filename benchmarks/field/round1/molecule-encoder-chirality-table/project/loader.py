import torch


def molecules(name, count=16, atoms=7):
    """Small chain molecules, as atom features and adjacency, with an affinity for each."""
    rng = torch.Generator().manual_seed(sum(name.encode()))
    x = torch.stack([torch.randint(n, (count, atoms), generator=rng) for n in (9, 3, 4, 2)], -1)
    bonds = torch.ones(atoms - 1).diag(1)
    return x, bonds + bonds.T, x.float().mean((1, 2))
