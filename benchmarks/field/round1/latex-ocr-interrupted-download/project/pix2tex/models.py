from pathlib import Path

import yaml
from torch import nn

HOME = Path(__file__).parent / "model"


class Model(nn.Module):
    def __init__(self, dim, heads, patch_size, num_tokens):
        super().__init__()
        self.patch_embed = nn.Conv2d(1, dim, patch_size, patch_size)
        self.encoder = nn.TransformerEncoderLayer(dim, heads, 2 * dim, batch_first=True)
        self.to_logits = nn.Linear(dim, num_tokens)

    def forward(self, image):
        return self.to_logits(self.encoder(self.patch_embed(image).flatten(2).mT))


def get_model(config):
    return Model(**yaml.safe_load((HOME / config).read_text()))


def get_resizer():
    return nn.Sequential(
        nn.Conv2d(1, 4, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3)
    )
