"""Models written apart from transformers, into which ports.py ports published weights."""

import torch
from torch import nn
from torch.nn import functional as F


def heads(x, size=64):
    return x.unflatten(-1, (-1, size)).transpose(1, 2)


def attend(q, k, v):
    y = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    return y.transpose(1, 2).flatten(2)


class GptBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.value, self.key, self.query, self.out = (nn.Linear(768, 768) for _ in range(4))
        self.feed = nn.Sequential(
            nn.LayerNorm(768), nn.Linear(768, 3072), nn.GELU("tanh"), nn.Linear(3072, 768)
        )
        self.norm = nn.LayerNorm(768)

    def forward(self, x):
        y = self.norm(x)
        x = x + self.out(attend(*(heads(f(y)) for f in (self.query, self.key, self.value))))
        return x + self.feed(x)


class Gpt(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(50257, 768), nn.Parameter(torch.zeros(1024, 768))
        self.blocks = nn.Sequential(*(GptBlock() for _ in range(6)), nn.LayerNorm(768))

    def forward(self, ids):
        return self.blocks(self.words(ids) + self.places[: ids.shape[1]]) @ self.words.weight.T


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places, self.kinds = (nn.Embedding(n, 768) for n in (30522, 512, 2))
        self.norm = nn.LayerNorm(768, 1e-12)
        layer = nn.TransformerEncoderLayer(768, 12, 3072, activation="gelu", layer_norm_eps=1e-12)
        self.encoder = nn.TransformerEncoder(layer, 12, enable_nested_tensor=False)
        self.head = nn.Sequential(
            nn.Linear(768, 768), nn.GELU(), nn.LayerNorm(768, 1e-12), nn.Linear(768, 30522)
        )
        self.head[3].weight = self.words.weight

    def forward(self, ids):
        x = self.words(ids) + self.places(torch.arange(ids.shape[1])) + self.kinds.weight[0]
        return self.head(self.encoder(self.norm(x).transpose(0, 1)).transpose(0, 1))


def resnet50():
    import timm

    return timm.create_model("resnet50")


def rotate_pairs(x):
    angles = torch.arange(x.shape[-2])[:, None] * 100_000 ** (-torch.arange(0, 64, 2) / 64)
    pairs = torch.view_as_complex(x.unflatten(-1, (-1, 2)).contiguous())
    return torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles)).flatten(-2)


class RotaryBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.RMSNorm(576, 1e-5), nn.RMSNorm(576, 1e-5)
        sizes = ((576, 960), (576, 576), (576, 3072), (1536, 576))
        self.qkv, self.out, self.wide, self.narrow = (nn.Linear(*s, bias=False) for s in sizes)

    def forward(self, x):
        q, k, v = map(heads, self.qkv(self.first(x)).split([576, 192, 192], -1))
        x = x + self.out(attend(rotate_pairs(q), rotate_pairs(k), v))
        up, gate = self.wide(self.second(x)).chunk(2, -1)
        return x + self.narrow(up * F.silu(gate))


class Rotary(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(49152, 576)
        self.blocks = nn.Sequential(*(RotaryBlock() for _ in range(30)), nn.RMSNorm(576, 1e-5))

    def forward(self, ids):
        return self.blocks(self.words(ids)) @ self.words.weight.T
