import torch
from torch import nn


def mlp(inputs, hidden, outputs):
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class Actor(nn.Module):
    def __init__(self, args):
        super().__init__()
        self.net = mlp(6, args.dim_hidden, 3)

    def forward(self, s, g):
        return self.net(torch.cat([s, g], 1)).tanh()


class CriticMonolithic(nn.Module):
    def __init__(self, args):
        super().__init__()
        self.net = mlp(9, args.dim_hidden, 1)

    def forward(self, s, a, g):
        return self.net(torch.cat([s, a, g], 1))[:, 0]


class CriticAsymMax(nn.Module):
    def __init__(self, args):
        super().__init__()
        self.f_emb, self.phi_emb = mlp(6, args.dim_hidden, 16), mlp(6, args.dim_hidden, 16)

    def forward(self, s, a, g):
        gap = self.f_emb(torch.cat([s, a], 1)) - self.phi_emb(torch.cat([s, g], 1))
        return -gap[:, :8].norm(dim=1) - gap[:, 8:].amax(1).relu()
