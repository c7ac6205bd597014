import torch
from torch import nn


class GatedBlock(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.block1 = nn.Sequential(nn.GroupNorm(1, width), nn.Conv2d(width, 2 * width, 3, 1, 1))
        self.a_l = nn.Parameter(torch.zeros(1, width, 1, 1))
        self.a_r = nn.Parameter(torch.zeros(1, width, 1, 1))

    def forward(self, left, right):
        (l1, l2), (r1, r2) = self.block1(left).chunk(2, 1), self.block1(right).chunk(2, 1)
        return left + self.a_l * l1 * r2, right + self.a_r * r1 * l2


class DSRNet(nn.Module):
    def __init__(self, in_channels, width, depth):
        super().__init__()
        self.intro = nn.Conv2d(in_channels, 2 * width, 3, padding=1)
        self.blocks = nn.ModuleList(GatedBlock(width) for _ in range(depth))
        self.ending = nn.Conv2d(width, 3, 3, padding=1)

    def forward(self, x):
        left, right = self.intro(x).chunk(2, 1)
        for block in self.blocks:
            left, right = block(left, right)
        return self.ending(left), self.ending(right)


def dsrnet_s(in_channels):
    return DSRNet(in_channels, 8, 2)


def dsrnet_l(in_channels):
    return DSRNet(in_channels, 12, 3)
