import torch
from torch import nn


class Network(nn.Module):
    def __init__(self, inner_channel, n_timestep):
        super().__init__()
        self.denoise_fn = nn.Sequential(
            nn.Conv2d(7, inner_channel, 3, padding=1),
            nn.SiLU(),
            nn.Conv2d(inner_channel, inner_channel, 1),
            nn.SiLU(),
            nn.Conv2d(inner_channel, 3, 1),
        )
        self.register_buffer("gammas", torch.linspace(0.95, 0.05, n_timestep))

    def noise_in(self, y, condition, gamma):
        return self.denoise_fn(torch.cat([y, condition, gamma.expand_as(y[:, :1])], 1))

    def forward(self, target, condition):
        gamma = self.gammas[torch.randint(len(self.gammas), (len(target), 1, 1, 1))]
        noise = torch.randn_like(target)
        noisy = gamma.sqrt() * target + (1 - gamma).sqrt() * noise
        return (self.noise_in(noisy, condition, gamma) - noise).square().mean()

    @torch.no_grad()
    def restoration(self, condition, seed):
        y = torch.randn(condition.shape, generator=torch.Generator().manual_seed(seed))
        for t in reversed(range(len(self.gammas))):
            gamma, after = self.gammas[t], self.gammas[max(t - 1, 0)]
            noise = self.noise_in(y, condition, gamma)
            clean = ((y - (1 - gamma).sqrt() * noise) / gamma.sqrt()).clamp(-1, 1)
            y = after.sqrt() * clean + (1 - after).sqrt() * noise
        return clean
