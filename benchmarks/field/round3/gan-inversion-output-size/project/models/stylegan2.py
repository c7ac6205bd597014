import math

import torch
from torch import nn
from torch.nn import functional as F


class ModulatedConv(nn.Module):
    def __init__(self, cin, cout, kernel, style_dim):
        super().__init__()
        self.modulation = nn.Linear(style_dim, cin)
        self.conv = nn.Conv2d(cin, cout, kernel, padding=kernel // 2)

    def forward(self, x, style):
        return self.conv(x * (1 + self.modulation(style))[..., None, None])


class Generator(nn.Module):
    def __init__(self, size, style_dim, n_mlp, channel_multiplier=2):
        super().__init__()
        channels = {4: 16, 8: 16} | {s: 128 * channel_multiplier // s for s in (16, 32, 64)}
        self.n_latent = 2 * int(math.log2(size)) - 2
        self.style = nn.Sequential(
            *(m for _ in range(n_mlp) for m in (nn.Linear(style_dim, style_dim), nn.LeakyReLU(0.2)))
        )
        self.input = nn.Parameter(torch.randn(1, 16, 4, 4))
        self.conv1 = ModulatedConv(16, 16, 3, style_dim)
        self.to_rgb1 = ModulatedConv(16, 3, 1, style_dim)
        self.convs, self.to_rgbs = nn.ModuleList(), nn.ModuleList()
        for level in range(3, int(math.log2(size)) + 1):
            cin, cout = channels[2 ** (level - 1)], channels[2**level]
            self.convs.append(ModulatedConv(cin, cout, 3, style_dim))
            self.convs.append(ModulatedConv(cout, cout, 3, style_dim))
            self.to_rgbs.append(ModulatedConv(cout, 3, 1, style_dim))

    def forward(self, latent):
        x = F.leaky_relu(self.conv1(self.input, latent[:, 0]), 0.2)
        image = self.to_rgb1(x, latent[:, 1])
        for i, to_rgb in enumerate(self.to_rgbs):
            x = F.interpolate(x, scale_factor=2)
            for j in (2 * i, 2 * i + 1):
                x = F.leaky_relu(self.convs[j](x, latent[:, j + 1]), 0.2)
            image = F.interpolate(image, scale_factor=2) + to_rgb(x, latent[:, 2 * i + 3])
        return image
