import torch
from torch import nn


class SeparableConvBlock(nn.Module):
    def __init__(self, cin, cout):
        super().__init__()
        self.depthwise_conv = nn.Conv2d(cin, cin, 3, padding=1, groups=cin, bias=False)
        self.pointwise_conv = nn.Conv2d(cin, cout, 1)

    def forward(self, x):
        return self.pointwise_conv(self.depthwise_conv(x))


class Head(nn.Module):
    def __init__(self, width, num_anchors, values, layers):
        super().__init__()
        self.values = values
        self.conv_list = nn.ModuleList(SeparableConvBlock(width, width) for _ in range(layers))
        self.bn_list = nn.ModuleList(nn.BatchNorm2d(width) for _ in range(layers))
        self.header = SeparableConvBlock(width, num_anchors * values)

    def forward(self, x):
        for conv, bn in zip(self.conv_list, self.bn_list, strict=True):
            x = nn.functional.silu(bn(conv(x)))
        return self.header(x).permute(0, 2, 3, 1).reshape(len(x), -1, self.values)


class EfficientDetBackbone(nn.Module):
    def __init__(self, num_classes=80, compound_coef=0, **kwargs):
        super().__init__()
        width = [8, 12, 16, 20, 24][compound_coef]
        repeats = [1, 1, 1, 2, 2][compound_coef]
        self.ratios = kwargs.get("ratios", [(1.0, 1.0), (1.4, 0.7), (0.7, 1.4)])
        self.scales = kwargs.get("scales", [1, 2 ** (1 / 3), 2 ** (2 / 3)])
        num_anchors = len(self.ratios) * len(self.scales)
        self.backbone_net = nn.Sequential(
            nn.Conv2d(3, width, 8, 8), nn.BatchNorm2d(width), nn.SiLU()
        )
        self.bifpn = nn.Sequential(*(SeparableConvBlock(width, width) for _ in range(repeats)))
        self.regressor = Head(width, num_anchors, 4, repeats)
        self.classifier = Head(width, num_anchors, num_classes, repeats)

    def forward(self, images):
        features = self.bifpn(self.backbone_net(images))
        sizes = [(16 * s * w, 16 * s * h) for s in self.scales for w, h in self.ratios]
        anchors = torch.tensor(sizes).repeat(features[0, 0].numel(), 1)
        return self.regressor(features), self.classifier(features).sigmoid(), anchors
