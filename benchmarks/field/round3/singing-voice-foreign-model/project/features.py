import torch


def clip(seed, ssl_dim, hop_length, frames=32):
    """Content units, coarse pitch and the waveform of a short sung phrase."""
    rng = torch.Generator().manual_seed(seed)
    pitch = torch.randint(1, 4, (1, frames), generator=rng)
    units = torch.randn(1, ssl_dim, frames, generator=rng)
    phase = 2 * torch.pi * pitch[..., None] * torch.arange(hop_length) / hop_length
    return units, pitch, (units[:, 0, :, None].sigmoid() * phase.sin()).flatten(1)
