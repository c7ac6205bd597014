import torch
from torch import nn


def separable(cin, cout):
    return nn.Sequential(
        nn.Conv2d(cin, cin, 3, padding=1, groups=cin),
        nn.Conv2d(cin, cout, 1),
        nn.BatchNorm2d(cout),
        nn.ReLU(),
    )


class PoseNet(nn.Module):
    def __init__(self, num_refinement_stages, joints=16):
        super().__init__()
        self.model = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU(), separable(8, 16))
        self.initial_stage = nn.Conv2d(16, joints, 1)
        self.refinement_stages = nn.ModuleList(
            separable(16 + joints, joints) for _ in range(num_refinement_stages)
        )

    def forward(self, image):
        features = self.model(image)
        heatmaps = self.initial_stage(features)
        for stage in self.refinement_stages:
            heatmaps = stage(torch.cat([features, heatmaps], 1))
        return heatmaps
