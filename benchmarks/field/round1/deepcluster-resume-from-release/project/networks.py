import torch
from torch import nn

WIDTHS = {"alexnet": [8, 12, 16], "vgg16": [8, 8, 16, 16]}


class Net(nn.Module):
    def __init__(self, arch, sobel):
        super().__init__()
        self.sobel = sobel
        layers, channels = [], 2 if sobel else 3
        for width in WIDTHS[arch]:
            layers += [nn.Conv2d(channels, width, 3, 2, 1), nn.BatchNorm2d(width), nn.ReLU()]
            channels = width
        self.features = nn.DataParallel(nn.Sequential(*layers))
        self.classifier = nn.Sequential(nn.Linear(channels, 24), nn.ReLU())

    def forward(self, x):
        if self.sobel:
            x = torch.stack(torch.gradient(x.mean(1), dim=(1, 2)), 1)
        return self.classifier(self.features(x).mean((2, 3)))
