import torch
from torch import nn
from torchlibrosa.stft import ISTFT, STFT


class FDomainHelper(nn.Module):
    def __init__(self, window_size=64, hop_size=16):
        super().__init__()
        self.stft = STFT(window_size, hop_size)
        self.istft = ISTFT(window_size, hop_size)


def recording(seed, count=1):
    rng = torch.Generator().manual_seed(seed)
    phase = (0.15 + 0.2 * torch.rand(count, 1, 1, generator=rng)) * torch.arange(512)
    clean = 0.4 * phase.sin() + 0.2 * (2 * phase).sin()
    return clean + 0.2 * torch.randn(clean.shape, generator=rng), clean
