import torch
from torch import nn

BACKBONES = {"resnet18": (8, 16), "resnet50": (8, 16, 32), "resnet101": (8, 16, 16, 32)}


class MEFARG(nn.Module):
    def __init__(self, num_classes=12, backbone="resnet50", neighbor_num=4):
        super().__init__()
        self.neighbor_num = neighbor_num
        self.backbone, channels = nn.Sequential(), 3
        for width in BACKBONES[backbone]:
            self.backbone.extend(
                [nn.Conv2d(channels, width, 3, 2, 1), nn.BatchNorm2d(width), nn.ReLU()]
            )
            channels = width
        self.class_linears = nn.ModuleList(nn.Linear(channels, 8) for _ in range(num_classes))
        self.gnn = nn.Linear(8, 8)
        self.sc = nn.Parameter(torch.randn(num_classes, 8))

    def forward(self, image):
        pooled = self.backbone(image).mean((2, 3))
        nodes = torch.stack([linear(pooled) for linear in self.class_linears], 1)
        similarity = (nodes @ nodes.mT).detach()
        edges = similarity >= similarity.topk(self.neighbor_num).values[..., -1:]
        nodes = nodes + self.gnn(edges.float() @ nodes / self.neighbor_num)
        return torch.cosine_similarity(nodes, self.sc, dim=-1)
