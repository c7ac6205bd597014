import torch
from torch import nn


class ChannelAttentionBlock(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body = nn.Conv2d(width, width, 3, padding=1)
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(width, width, 1), nn.Sigmoid())

    def forward(self, x):
        y = self.body(x).relu()
        return x + y * self.gate(y)


class FusionNet(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.feature_extract = nn.Sequential(
            nn.Conv2d(3, 16, 2, 2),
            nn.GELU(),
            nn.Conv2d(16, 4 * width, 3, padding=1),
            nn.PixelShuffle(2),
        )
        self.fitting = nn.Sequential(
            nn.Conv2d(3, width, 3, padding=1), ChannelAttentionBlock(width)
        )
        self.tail = nn.Conv2d(2 * width, 3, 3, padding=1)

    def forward(self, hazy):
        return self.tail(torch.cat([self.feature_extract(hazy), self.fitting(hazy)], 1)).tanh()
