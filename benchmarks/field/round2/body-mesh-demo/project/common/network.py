import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, width, depth, heads):
        super().__init__()
        self.patch_embed = nn.Conv2d(3, width, 8, 8)
        self.pos_embed = nn.Parameter(0.02 * torch.randn(4, width))
        self.encoder = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(width, heads, 2 * width, 0.0, batch_first=True)
                for _ in range(depth)
            )
        )
        self.body_regressor = nn.Linear(4 * width, 9)
        self.hand_regressor = nn.Linear(4 * width, 6)

    def forward(self, images):
        tokens = self.patch_embed(images - 0.5).flatten(2).mT + self.pos_embed
        feature = self.encoder(tokens).flatten(1)
        return torch.cat([self.body_regressor(feature), self.hand_regressor(feature)], 1)


def get_model(cfg):
    return Model(cfg["feat_dim"], cfg["depth"], cfg["num_heads"])
