"""Models that compute the same in several ways, for porting from one way to another."""

import torch
from torch import nn
from torch.nn import functional as F

WIDTH, WORDS = 32, 40


class Flipped(nn.Module):
    """A linear layer that keeps its weight transposed, and adds its bias afterwards."""

    def __init__(self, inputs, outputs, bias=True):
        super().__init__()
        self.b = nn.Parameter(torch.zeros(outputs)) if bias else None
        self.w = nn.Parameter(torch.randn(inputs, outputs) / inputs**0.5)

    def forward(self, x):
        return x @ self.w if self.b is None else x @ self.w + self.b


class WrittenNorm(nn.Module):
    def __init__(self, width, eps):
        super().__init__()
        self.shift, self.gain = nn.Parameter(torch.zeros(width)), nn.Parameter(torch.ones(width))
        self.eps = eps

    def forward(self, x):
        centred = x - x.mean(-1, keepdim=True)
        spread = (centred.square().mean(-1, keepdim=True) + self.eps).sqrt()
        return self.gain * centred / spread + self.shift


def rotate(x, style, share):
    size = int(x.shape[-1] * share)
    x, rest = x[..., :size], x[..., size:]
    angle = torch.arange(x.shape[-2])[:, None] * 100 ** (-torch.arange(0, size, 2) / size)
    a, b = x.chunk(2, -1) if style == "halves" else (x[..., 0::2], x[..., 1::2])
    turned = a * angle.cos() - b * angle.sin(), a * angle.sin() + b * angle.cos()
    joined = torch.cat(turned, -1) if style == "halves" else torch.stack(turned, -1).flatten(-2)
    return torch.cat([joined, rest], -1)


class Attention(nn.Module):
    def __init__(self, linear, layout, order, shared, rotary, share, head_norm, scale):
        super().__init__()
        self.layout, self.order, self.shared = layout, order, shared
        self.rotary, self.share, self.scale = rotary, share, scale
        self.sizes = [WIDTH if part == "q" else WIDTH // shared for part in order]
        self.norms = nn.ModuleDict({part: nn.RMSNorm(8) for part in "qk" * head_norm})
        if layout == "torch":
            self.all = nn.MultiheadAttention(WIDTH, 4, batch_first=True)
            return
        self.out = linear(WIDTH, WIDTH)
        if layout == "apart":
            self.parts = nn.ModuleList(linear(WIDTH, size) for size in self.sizes)
        elif layout == "heads":
            self.heads = nn.ModuleList(
                nn.ModuleDict({part: linear(WIDTH, 8) for part in order}) for _ in range(4)
            )
        else:
            self.all = linear(WIDTH, sum(self.sizes))

    def projected(self, x):
        if self.layout == "apart":
            return [layer(x) for layer in self.parts]
        if self.layout == "heads":
            heads = [[layer(x) for layer in head.values()] for head in self.heads]
            return [torch.cat(parts, -1) for parts in zip(*heads, strict=True)]
        groups = 4 // self.shared if self.layout == "woven" else 1
        parts = self.all(x).unflatten(-1, (groups, -1)).split([n // groups for n in self.sizes], -1)
        return [part.flatten(-2) for part in parts]

    def forward(self, x):
        if self.layout == "torch":
            return self.all(x, x, x, need_weights=False)[0]
        parts = dict(zip(self.order, self.projected(x), strict=True))
        q, k, v = (parts[part].unflatten(-1, (-1, 8)).transpose(1, 2) for part in "qkv")
        if self.norms:
            q, k = self.norms["q"](q), self.norms["k"](k)
        if self.rotary:
            q, k = (rotate(part, self.rotary, self.share) for part in (q, k))
        y = F.scaled_dot_product_attention(q, k, v, scale=self.scale, enable_gqa=True)
        return self.out(y.transpose(1, 2).flatten(2))


class Gated(nn.Module):
    def __init__(self, linear, layout, activation):
        super().__init__()
        self.layout, self.down = layout, linear(48, WIDTH)
        self.act = nn.GELU("tanh") if activation == "tanh" else getattr(nn, activation)()
        sizes = (48, 48) if layout == "apart" else (96,)
        self.ups = nn.ModuleList(linear(WIDTH, size) for size in sizes)

    def forward(self, x):
        y = torch.cat([layer(x) for layer in self.ups], -1)
        gate, up = (y[..., 0::2], y[..., 1::2]) if self.layout == "woven" else y.chunk(2, -1)
        gate, up = (up, gate) if self.layout == "swapped" else (gate, up)
        return self.down(self.act(gate) * up)


class Transformer(nn.Module):
    def __init__(
        self,
        attention="apart",
        order="qkv",
        feed="apart",
        flipped=False,
        written_norm=False,
        rotary=None,
        share=1,
        shared=1,
        head_norm=False,
        head="tied",
        depth=2,
        activation="GELU",
        eps=1e-5,
        scale=None,
        pooler=False,
    ):
        super().__init__()
        linear = Flipped if flipped else nn.Linear
        norm = WrittenNorm if written_norm else nn.LayerNorm
        parts = {
            "before": lambda: norm(WIDTH, eps),
            "attend": lambda: Attention(
                linear, attention, order, shared, rotary, share, head_norm, scale
            ),
            "between": lambda: norm(WIDTH, eps),
            "feed": lambda: Gated(linear, feed, activation),
        }
        names = sorted(parts, reverse=flipped)
        self.blocks = nn.ModuleList(
            nn.ModuleDict({name: parts[name]() for name in names}) for _ in range(depth)
        )
        self.words, self.head = nn.Embedding(WORDS, WIDTH), nn.Linear(WIDTH, WORDS, bias=False)
        if head == "tied":
            self.head.weight = self.words.weight
        self.pooler = nn.Linear(WIDTH, 3) if pooler else None

    def forward(self, ids):
        x = self.words(ids)
        for block in self.blocks:
            x = x + block["attend"](block["before"](x))
            x = x + block["feed"](block["between"](x))
        return (self.head(x), self.pooler(x[:, 0])) if self.pooler else self.head(x)


class Vision(nn.Module):
    """Patches by a convolution, or by a linear layer on pixels with their channels last."""

    def __init__(self, unfolded=False):
        super().__init__()
        self.unfolded = unfolded
        self.patch = nn.Linear(48, WIDTH) if unfolded else nn.Conv2d(3, WIDTH, 4, 4)
        self.token = nn.Parameter(torch.zeros(WIDTH if unfolded else (1, 1, WIDTH)))
        self.places = nn.Parameter(torch.zeros((5, WIDTH) if unfolded else (1, 5, WIDTH)))
        self.mix = nn.TransformerEncoderLayer(WIDTH, 4, 48, batch_first=True)
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 7)

    def forward(self, x):
        if self.unfolded:
            pixels = x.reshape(-1, 3, 2, 4, 2, 4).permute(0, 2, 4, 3, 5, 1)
            x = self.patch(pixels.reshape(-1, 4, 48))
        else:
            x = self.patch(x).flatten(2).transpose(1, 2)
        x = self.mix(torch.cat([self.token.expand(len(x), 1, -1), x], 1) + self.places)
        return self.head(self.norm(x[:, 0]) if self.unfolded else self.norm(x)[:, 0])


class Convolutions(nn.Module):
    """The other way pads by itself, takes the shortcut first, and flattens with channels last."""

    def __init__(self, other=False):
        super().__init__()
        self.other = other
        pads = (nn.ZeroPad2d(1),) * other
        self.long, self.short = (
            nn.Sequential(*pads, nn.Conv2d(3, 6, 3, padding=int(not other)), nn.BatchNorm2d(6))
            for _ in range(2)
        )
        self.deep = nn.Sequential(nn.ReLU(), nn.Conv2d(6, 6, 3, padding=1, groups=6))
        self.up, self.head = nn.ConvTranspose2d(6, 4, 2), nn.Linear(4 * 9 * 9, 5)
        self.register_buffer("mean", torch.tensor([0.4, 0.5, 0.6]).view(3, 1, 1))

    def forward(self, x):
        x = x - self.mean
        if self.other:
            y = self.up(self.short(x) + self.deep(self.long(x))).permute(0, 2, 3, 1)
        else:
            y = self.up(self.deep(self.long(x)) + self.short(x))
        return self.head(y.flatten(1))


class Recurrent(nn.Module):
    """torch's own layers, or cells that are called step by step."""

    def __init__(self, kind="LSTM", cells=False):
        super().__init__()
        self.head = nn.Linear(12, 3)
        self.fused = None if cells else getattr(nn, kind)(6, 6, 2, bidirectional=True)
        sizes = (6, 6, 12, 12) * cells
        self.cells = nn.ModuleList(getattr(nn, f"{kind}Cell")(size, 6) for size in sizes)

    def steps(self, cell, x):
        state, outputs = None, []
        for row in x:
            state = cell(row, state)
            outputs.append(state[0] if isinstance(state, tuple) else state)
        return torch.stack(outputs)

    def forward(self, x):
        if self.fused:
            return self.head(self.fused(x)[0])
        for back, forth in (self.cells[:2], self.cells[2:]):
            backwards = self.steps(back, x.flip(0)).flip(0)
            x = torch.cat([self.steps(forth, x), backwards], -1)
        return self.head(x)


class Crossing(nn.Module):
    """Attention to another input, which cuts torch's fused weight in two."""

    def __init__(self, apart=False):
        super().__init__()
        self.all = None if apart else nn.MultiheadAttention(WIDTH, 4, batch_first=True)
        self.parts = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(4 * apart))

    def forward(self, x, memory):
        if self.all:
            return self.all(x, memory, memory)[0]
        given = zip(self.parts, (memory, x, memory), strict=False)
        v, q, k = (layer(own).unflatten(-1, (4, 8)).transpose(1, 2) for layer, own in given)
        return self.parts[3](F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


class Stacked(nn.Module):
    """A list of layers, or one tensor for all of them."""

    def __init__(self, stacked=False):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(6, 6) for _ in range(3 * (not stacked)))
        if stacked:
            self.w, self.b = nn.Parameter(torch.randn(3, 6, 6)), nn.Parameter(torch.zeros(3, 6))

    def forward(self, x):
        for n in range(3):
            x = (self.layers[n](x) if self.layers else x @ self.w[n] + self.b[n]).tanh()
        return x
