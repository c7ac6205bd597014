from models.layers import MixingBlock, MixingMaskAttentionBlock, UpMask
from torch import nn


def stage(cin, cout, stride):
    return nn.Sequential(nn.Conv2d(cin, cout, 3, stride, 1), nn.BatchNorm2d(cout), nn.SiLU())


class ChangeClassifier(nn.Module):
    def __init__(self, freeze_backbone=False):
        super().__init__()
        self._backbone = nn.ModuleList([stage(3, 4, 1), stage(4, 6, 2), stage(6, 8, 2)])
        self._backbone.requires_grad_(not freeze_backbone)
        self._mixing_mask = nn.ModuleList(
            [MixingMaskAttentionBlock(8, 4), MixingMaskAttentionBlock(12, 6), MixingBlock(16, 8)]
        )
        self._up = nn.ModuleList([UpMask(8, 8), UpMask(8, 4)])
        self._classify = nn.Sequential(nn.Conv2d(4, 1, 1), nn.Sigmoid())

    def forward(self, ref, test):
        features = []
        for layer, mixing in zip(self._backbone, self._mixing_mask, strict=True):
            ref, test = layer(ref), layer(test)
            features.append(mixing(ref, test))
        x = features.pop()
        for up in self._up:
            x = up(x, features.pop())
        return self._classify(x)
