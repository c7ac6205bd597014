import json
from pathlib import Path

import torch
from torch import nn


def load_config(path):
    return json.loads(Path(path).read_text())


class InnerModel(nn.Module):
    def __init__(self, config):
        super().__init__()
        channels, width = config["input_channels"], config["width"]
        self.mapping = nn.Linear(1, width)
        self.proj_in = nn.Conv2d(channels, width, 3, padding=1)
        self.block = nn.Sequential(nn.GELU(), nn.Conv2d(width, width, 3, padding=1), nn.GELU())
        self.proj_out = nn.Conv2d(width, channels, 1)

    def forward(self, x, sigma):
        h = self.proj_in(x) + self.mapping(sigma.log().view(-1, 1))[..., None, None]
        return self.proj_out(h + self.block(h))


def denoise(model, config, x, sigma):
    data = config["sigma_data"]
    spread = (sigma**2 + data**2).sqrt()
    return x * (data / spread) ** 2 + model(x / spread, sigma) * sigma * data / spread


def noise(config, n):
    return torch.randn(n, config["input_channels"], config["input_size"], config["input_size"])
