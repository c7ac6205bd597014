import torch
from torch import nn


class Coupling(nn.Module):
    def __init__(self, channels, gin_channels):
        super().__init__()
        self.pre = nn.Conv1d(channels // 2, channels, 1)
        self.cond_layer = nn.Conv1d(gin_channels, channels, 1)
        self.post = nn.Conv1d(channels, channels // 2, 1)

    def forward(self, z, g):
        a, b = z.chunk(2, 1)
        return torch.cat([a, b - self.post((self.pre(a) + self.cond_layer(g)).tanh())], 1)


class Generator(nn.Module):
    def __init__(self, channels, width, rates, gin_channels):
        super().__init__()
        self.conv_pre = nn.Conv1d(channels, width, 3, padding=1)
        self.cond = nn.Conv1d(gin_channels, width, 1)
        self.ups = nn.ModuleList(
            nn.ConvTranspose1d(width >> i, width >> (i + 1), r, r) for i, r in enumerate(rates)
        )
        self.conv_post = nn.Conv1d(width >> len(rates), 1, 7, padding=3)

    def forward(self, z, g):
        x = self.conv_pre(z) + self.cond(g)
        for up in self.ups:
            x = up(nn.functional.leaky_relu(x, 0.1))
        return self.conv_post(x).tanh()[:, 0]


class TextEncoder(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.proj = nn.Conv1d(hidden, hidden, 1)
        self.f0_emb = nn.Embedding(32, hidden)
        self.enc_ = nn.TransformerEncoderLayer(hidden, 2, 2 * hidden, batch_first=True)

    def forward(self, x, f0):
        return self.proj(self.enc_(x.mT + self.f0_emb(f0)).mT)


class SynthesizerTrn(nn.Module):
    def __init__(
        self,
        hidden_channels,
        upsample_initial_channel,
        upsample_rates,
        gin_channels,
        ssl_dim,
        n_speakers,
        **kwargs,
    ):
        super().__init__()
        self.emb_g = nn.Embedding(n_speakers, gin_channels)
        self.pre = nn.Conv1d(ssl_dim, hidden_channels, 5, padding=2)
        self.enc_p = TextEncoder(hidden_channels)
        self.dec = Generator(
            hidden_channels, upsample_initial_channel, upsample_rates, gin_channels
        )
        self.flow = Coupling(hidden_channels, gin_channels)
        self.emb_uv = nn.Embedding(2, hidden_channels)

    def forward(self, units, f0, speaker):
        g = self.emb_g(speaker)[..., None]
        x = self.pre(units) + self.emb_uv((f0 > 0).long()).mT
        return self.dec(self.flow(self.enc_p(x, f0), g), g)
