import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import nn

WEIGHTS = "diffusion_pytorch_model.safetensors"
LEVELS = torch.linspace(0.99, 0.02, 10)


def read_frames(directory):
    frames = [np.array(Image.open(file)) for file in sorted(Path(directory).glob("*.png"))]
    return torch.from_numpy(np.stack(frames)).movedim(3, 1) / 127.5 - 1


class Part(nn.Module):
    def save_pretrained(self, directory):
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "config.json").write_text(json.dumps({"width": self.width}))
        save_file(self.state_dict(), directory / WEIGHTS)

    @classmethod
    def from_pretrained(cls, directory):
        part = cls(**json.loads((directory / "config.json").read_text()))
        part.load_state_dict(load_file(directory / WEIGHTS))
        return part.eval()


class Resnet(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.GroupNorm(2, width)
        self.conv1 = nn.Conv2d(width, width, 3, padding=1)
        self.conv2 = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, x):
        return x + self.conv2(nn.functional.silu(self.conv1(self.norm(x))))


class ControlNet(Part):
    def __init__(self, width=12):
        super().__init__()
        self.width, self.conv_in, self.block = width, nn.Conv2d(3, width, 1), Resnet(width)

    def forward(self, pose):
        return self.block(self.conv_in(pose))


class UNet(Part):
    def __init__(self, width=12):
        super().__init__()
        self.width, self.conv_in = width, nn.Conv2d(3, width, 3, padding=1)
        self.time_embedding = nn.Embedding(len(LEVELS), width)
        self.mid_block = nn.ModuleDict({"resnets": nn.Sequential(Resnet(width), Resnet(width))})
        self.conv_out = nn.Conv2d(width, 3, 3, padding=1)

    def forward(self, x, t, control):
        x = self.conv_in(x) + self.time_embedding(t).view(-1, 1, 1) + control
        return self.conv_out(self.mid_block.resnets(x))
