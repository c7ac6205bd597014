from torch import nn


class CompletionNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(4, 8, 5, padding=2), nn.BatchNorm2d(8)
        self.conv2, self.bn2 = nn.Conv2d(8, 12, 3, 2, 1), nn.BatchNorm2d(12)
        self.conv3, self.bn3 = nn.Conv2d(12, 12, 3, padding=2, dilation=2), nn.BatchNorm2d(12)
        self.deconv4 = nn.ConvTranspose2d(12, 3, 4, 2, 1)

    def forward(self, x):
        x = self.bn1(self.conv1(x).relu())
        x = self.bn2(self.conv2(x).relu())
        return self.deconv4(self.bn3(self.conv3(x).relu())).sigmoid()
