import torch
from torch import nn


class SemanticVisual(nn.Module):
    def __init__(self, config):
        super().__init__()
        width = config["d_model"]
        self.model = nn.TransformerEncoderLayer(
            width, config["nhead"], 2 * width, 0.0, batch_first=True
        )
        self.w_att = nn.Linear(2 * width, width)
        self.cls = nn.Linear(width, 10)

    def forward(self, visual, semantic):
        visual, semantic = self.model(torch.cat([visual, semantic], 1)).chunk(2, 1)
        gate = self.w_att(torch.cat([visual, semantic], -1)).sigmoid()
        return self.cls(torch.lerp(semantic, visual, gate))
