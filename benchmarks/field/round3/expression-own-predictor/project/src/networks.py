from torch import nn


class AmendRepresentation(nn.Module):
    def __init__(self):
        super().__init__()
        self.de_albino = nn.Conv2d(1, 1, 4, 2, bias=False)
        self.bn = nn.BatchNorm2d(1)

    def forward(self, x):
        return self.bn(self.de_albino(x.flatten(0, 1)[:, None])).view(len(x), -1)


class ResNet18ARM(nn.Module):
    def __init__(self, num_classes=7, drop_rate=0.0):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, 8, 3, 2, 1, bias=False),
            nn.BatchNorm2d(8),
            nn.ReLU(),
            nn.Conv2d(8, 16, 3, 2, 1, bias=False),
            nn.BatchNorm2d(16),
            nn.ReLU(),
        )
        self.arrangement = nn.PixelShuffle(2)
        self.arm = AmendRepresentation()
        self.drop = nn.Dropout(drop_rate)
        self.fc = nn.Linear(36, num_classes)

    def forward(self, x):
        return self.fc(self.drop(self.arm(self.arrangement(self.features(x)))))
