import torch
from torch import nn


class UNet(nn.Module):
    def __init__(self, channels, context_dim):
        super().__init__()
        self.time_embed = nn.Sequential(
            nn.Linear(1, channels), nn.SiLU(), nn.Linear(channels, channels)
        )
        self.context_proj = nn.Linear(context_dim, channels)
        self.input_block = nn.Conv2d(3, channels, 3, padding=1)
        self.out = nn.Sequential(
            nn.SiLU(),
            nn.Conv2d(channels, channels, 1),
            nn.SiLU(),
            nn.Conv2d(channels, 3, 3, padding=1),
        )

    def forward(self, x, t, context):
        shift = self.time_embed(t[:, None] / 1000) + self.context_proj(context)
        return self.out(self.input_block(x) + shift[:, :, None, None])


class LatentDiffusion(nn.Module):
    def __init__(
        self, linear_start, linear_end, model_channels, context_dim, parameterization="eps"
    ):
        super().__init__()
        self.parameterization = parameterization
        self.model = UNet(model_channels, context_dim)
        self.cond_stage_model = nn.Embedding(256, context_dim)
        betas = torch.linspace(linear_start**0.5, linear_end**0.5, 1000).square()
        self.register_buffer("alphas_cumprod", (1 - betas).cumprod(0))

    def encode(self, prompts):
        return torch.stack(
            [self.cond_stage_model(torch.tensor(list(p.encode()))).mean(0) for p in prompts]
        )

    @torch.no_grad()
    def ddim(self, x, context, steps):
        for t in torch.linspace(999, 0, steps).long():
            a, s = self.alphas_cumprod[t].sqrt(), (1 - self.alphas_cumprod[t]).sqrt()
            out = self.model(x, t[None], context)
            eps = a * out + s * x if self.parameterization == "v" else out
            start = (x - s * eps) / a
            after = self.alphas_cumprod[max(t - 999 // (steps - 1), 0)]
            x = after.sqrt() * start + (1 - after).sqrt() * eps
        return start
