import torch


def basins(cfg, seed):
    """Weather, and the discharge of a linear reservoir that it feeds."""
    rng = torch.Generator().manual_seed(seed)
    weather = torch.rand(16, cfg.seq_length, len(cfg.dynamic_inputs), generator=rng)
    recession = 0.7 ** torch.arange(cfg.seq_length).flip(0)
    return weather, weather[..., 0] @ recession
