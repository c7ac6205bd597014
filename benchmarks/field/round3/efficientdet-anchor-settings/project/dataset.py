import torch


def scenes(seed, params, count=6):
    """Pictures of 4 by 4 cells, with the class and the size of the object in each cell."""
    cells = torch.rand(count, 3, 4, 4, generator=torch.Generator().manual_seed(seed))
    labels = (cells[:, 0] * len(params["obj_list"])).long().flatten(1)
    sizes = 8 + 24 * cells[:, 1:].flatten(2).mT
    mean, std = (torch.tensor(params[key]).view(3, 1, 1) for key in ("mean", "std"))
    return (torch.nn.functional.interpolate(cells, scale_factor=8) - mean) / std, labels, sizes
