import torch
from torch import nn
from torch.nn import functional as F


class ResBlock(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.in_layers = nn.Sequential(
            nn.GroupNorm(2, width), nn.SiLU(), nn.Conv2d(width, width, 3, padding=1)
        )
        self.emb_layers = nn.Linear(width, width)

    def forward(self, x, emb):
        return x + self.in_layers(x + self.emb_layers(emb)[..., None, None])


class AttentionBlock(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.norm = nn.GroupNorm(2, width)
        self.qkv = nn.Conv1d(width, 3 * width, 1)
        self.proj_out = nn.Conv1d(width, width, 1)

    def forward(self, x, emb):
        qkv = self.qkv(self.norm(x).flatten(2)).unflatten(1, (self.heads, -1)).mT
        mixed = F.scaled_dot_product_attention(*qkv.chunk(3, -1)).mT.flatten(1, 2)
        return x + self.proj_out(mixed).view_as(x)


class UNetModel(nn.Module):
    def __init__(self, image_size, num_channels, num_heads, attention_resolutions, learn_sigma):
        super().__init__()
        attended = [int(size) for size in attention_resolutions.split(",")]

        def level(size):
            extra = [AttentionBlock(num_channels, num_heads)] if size in attended else []
            return nn.ModuleList([ResBlock(num_channels), *extra])

        sizes = [image_size >> i for i in range(3)]
        self.time_embed = nn.Sequential(nn.Linear(1, num_channels), nn.SiLU())
        self.stem = nn.Conv2d(4, num_channels, 3, padding=1)
        self.input_blocks = nn.ModuleList(map(level, sizes))
        self.output_blocks = nn.ModuleList(map(level, sizes[::-1]))
        self.out = nn.Conv2d(num_channels, 8 if learn_sigma else 4, 3, padding=1)

    def forward(self, x, t):
        emb, h, skips = self.time_embed(torch.as_tensor(t).view(-1, 1)), self.stem(x), []
        for block in self.input_blocks:
            for layer in block:
                h = layer(h, emb)
            skips.append(h)
            h = F.avg_pool2d(h, 2)
        for block in self.output_blocks:
            h = F.interpolate(h, scale_factor=2) + skips.pop()
            for layer in block:
                h = layer(h, emb)
        return self.out(h)
