import torch
from torch import nn


def conv(cin, cout, stride=1):
    return nn.Sequential(
        nn.Conv2d(cin, cout, 3, stride, 1, bias=False), nn.BatchNorm2d(cout), nn.SiLU()
    )


class Head(nn.Module):
    def __init__(self, channels, num_classes):
        super().__init__()
        self.cls_preds = nn.ModuleList(nn.Conv2d(c, num_classes, 1) for c in channels)
        self.reg_preds = nn.ModuleList(nn.Conv2d(c, 4, 1) for c in channels)
        self.obj_preds = nn.ModuleList(nn.Conv2d(c, 1, 1) for c in channels)

    def forward(self, levels):
        branches = (self.reg_preds, self.obj_preds, self.cls_preds)
        maps = [torch.cat([b[i](x) for b in branches], 1) for i, x in enumerate(levels)]
        return torch.cat([m.flatten(2) for m in maps], 2).transpose(1, 2)


class YOLOX(nn.Module):
    def __init__(self, depth, width, num_classes, act):
        super().__init__()
        sizes = [3] + [int(c * width) for c in (16, 32, 48)]
        self.backbone = nn.ModuleList()
        for i, c in enumerate(sizes[1:]):
            repeats = [conv(c, c) for _ in range(round(3 * depth))]
            self.backbone.append(nn.Sequential(conv(sizes[i], c, 2), *repeats))
        self.act = {"silu": nn.SiLU, "relu": nn.ReLU}[act]()
        self.head = Head(sizes[1:], num_classes)

    def forward(self, x):
        levels = []
        for stage in self.backbone:
            x = stage(x)
            levels.append(self.act(x))
        return self.head(levels)
