import torch
from torch import nn


class MixingBlock(nn.Module):
    def __init__(self, ch_in, ch_out):
        super().__init__()
        self._convmix = nn.Sequential(
            nn.Conv2d(ch_in, ch_out, 3, groups=ch_out, padding=1),
            nn.PReLU(),
            nn.InstanceNorm2d(ch_out),
        )

    def forward(self, x, y):
        return self._convmix(torch.stack([x, y], 2).flatten(1, 2))


class MixingMaskAttentionBlock(nn.Module):
    def __init__(self, ch_in, ch_out):
        super().__init__()
        self._mixing = MixingBlock(ch_in, ch_out)
        self._linear = nn.Sequential(nn.Conv2d(ch_out, 1, 1), nn.PReLU())

    def forward(self, x, y):
        return self._linear(self._mixing(x, y))


class UpMask(nn.Module):
    def __init__(self, nin, nout):
        super().__init__()
        self._convolution = nn.Sequential(nn.Conv2d(nin, nout, 3, padding=1), nn.PReLU())

    def forward(self, x, mask):
        return self._convolution(nn.functional.interpolate(x, scale_factor=2) * mask.sigmoid())
