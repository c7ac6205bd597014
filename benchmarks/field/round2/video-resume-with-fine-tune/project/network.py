from torch import nn

NETWORKS = {"RESNET50_3D_GCN_X5": 1, "RESNET101_3D_GCN_X5": 2}


class GloReUnit(nn.Module):
    def __init__(self, width, nodes=4):
        super().__init__()
        self.conv_proj = nn.Conv3d(width, nodes, 1)
        self.gcn = nn.Linear(width, width)

    def forward(self, x):
        assignment = self.conv_proj(x).flatten(2).softmax(-1)
        nodes = self.gcn(assignment @ x.flatten(2).mT).relu()
        return x + (nodes.mT @ assignment).view_as(x)


class VideoNet(nn.Module):
    def __init__(self, name, num_classes, width=8):
        super().__init__()
        self.conv1 = nn.Sequential(
            nn.Conv3d(3, width, 3, 2, 1, bias=False), nn.BatchNorm3d(width), nn.ReLU()
        )
        self.reasoning = nn.Sequential(*(GloReUnit(width) for _ in range(NETWORKS[name])))
        self.classifier = nn.Linear(width, num_classes)

    def forward(self, clip):
        return self.classifier(self.reasoning(self.conv1(clip)).mean((2, 3, 4)))
