import torch
from torch import nn


class WindowAttention(nn.Module):
    def __init__(self, dim, win_size, heads):
        super().__init__()
        self.heads, span = heads, 2 * win_size - 1
        self.relative_position_bias_table = nn.Parameter(0.02 * torch.randn(span**2, heads))
        coords = torch.cartesian_prod(torch.arange(win_size), torch.arange(win_size))
        offsets = coords[:, None] - coords + win_size - 1
        self.register_buffer("relative_position_index", offsets[..., 0] * span + offsets[..., 1])
        self.qkv, self.proj = nn.Linear(dim, 3 * dim), nn.Linear(dim, dim)

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        bias = self.relative_position_bias_table[self.relative_position_index].movedim(2, 0)
        weights = (q @ k.mT / q.shape[-1] ** 0.5 + bias).softmax(-1)
        return self.proj((weights @ v).transpose(1, 2).flatten(2))


class LeWinBlock(nn.Module):
    def __init__(self, dim, input_resolution, win_size, heads):
        super().__init__()
        self.win_size = min(win_size, input_resolution)
        self.norm1 = nn.LayerNorm(dim)
        self.attn = WindowAttention(dim, self.win_size, heads)

    def forward(self, x):
        w = self.win_size
        windows = x.unflatten(3, (-1, w)).unflatten(2, (-1, w)).permute(0, 2, 4, 3, 5, 1)
        out = self.attn(self.norm1(windows.reshape(-1, w * w, x.shape[1])))
        return x + out.view(windows.shape).permute(0, 5, 1, 3, 2, 4).reshape(x.shape)


class Uformer(nn.Module):
    def __init__(self, img_size=128, embed_dim=8, win_size=8):
        super().__init__()
        dims = [embed_dim * 2**i for i in range(4)]
        self.input_proj = nn.Conv2d(3, embed_dim, 3, padding=1)
        self.encoders = nn.ModuleList(
            LeWinBlock(d, img_size // 2**i, win_size, 2**i) for i, d in enumerate(dims)
        )
        self.downsamples = nn.ModuleList(nn.Conv2d(d, 2 * d, 2, 2) for d in dims)
        self.conv = nn.Sequential(
            *(LeWinBlock(16 * embed_dim, img_size // 16, win_size, 16) for _ in range(2))
        )
        self.upsamples = nn.ModuleList(nn.ConvTranspose2d(2 * d, d, 2, 2) for d in dims[::-1])
        self.output_proj = nn.Conv2d(embed_dim, 3, 3, padding=1)

    def forward(self, image):
        x, skips = self.input_proj(image), []
        for encoder, downsample in zip(self.encoders, self.downsamples, strict=True):
            skips.append(encoder(x))
            x = downsample(skips[-1])
        x = self.conv(x)
        for upsample in self.upsamples:
            x = upsample(x) + skips.pop()
        return image + self.output_proj(x)
