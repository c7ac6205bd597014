from pathlib import Path

import torch
from torch import nn

from .datasets import default_pathologies

CACHE = Path("models_data")
model_files = {
    "densenet121-res224-all": "all-densenet121-best.pt",
    "densenet121-res224-nih": "nih-densenet121-best.pt",
}


class DenseLayer(nn.Module):
    def __init__(self, cin, growth):
        super().__init__()
        self.norm1 = nn.BatchNorm2d(cin)
        self.conv1 = nn.Conv2d(cin, growth, 3, padding=1, bias=False)

    def forward(self, x):
        return torch.cat([x, self.conv1(self.norm1(x).relu())], 1)


class DenseNet(nn.Module):
    def __init__(self, weights=None, growth_rate=4, num_init_features=8, apply_sigmoid=True):
        super().__init__()
        self.pathologies, self.apply_sigmoid = default_pathologies, apply_sigmoid
        widths = [num_init_features + i * growth_rate for i in range(3)]
        self.features = nn.Sequential(
            nn.Conv2d(1, widths[0], 7, 4, 3, bias=False),
            nn.BatchNorm2d(widths[0]),
            nn.ReLU(),
            *(DenseLayer(width, growth_rate) for width in widths[:-1]),
            nn.BatchNorm2d(widths[-1]),
            nn.AdaptiveAvgPool2d(2),
        )
        self.classifier = nn.Linear(4 * widths[-1], len(self.pathologies))
        if weights:
            self.load_state_dict(torch.load(CACHE / model_files[weights], map_location="cpu"))
            self.eval()

    def forward(self, x):
        out = self.classifier(self.features(x).flatten(1))
        return out.sigmoid() if self.apply_sigmoid else out
