import torch
from torch import nn


class NoisyLinear(nn.Module):
    def __init__(self, inputs, outputs, std):
        super().__init__()
        scale = inputs**-0.5
        self.weight_mu = nn.Parameter(torch.empty(outputs, inputs).uniform_(-scale, scale))
        self.weight_sigma = nn.Parameter(torch.full((outputs, inputs), std * scale))
        self.bias_mu = nn.Parameter(torch.zeros(outputs))
        self.register_buffer("weight_epsilon", torch.randn(outputs, inputs))

    def forward(self, x):
        noise = self.weight_sigma * self.weight_epsilon if self.training else 0
        return nn.functional.linear(x, self.weight_mu + noise, self.bias_mu)


class DQN(nn.Module):
    def __init__(self, args, actions):
        super().__init__()
        self.atoms, self.actions = args.atoms, actions
        if args.architecture == "canonical":
            plan, features = [(args.history_length, 4, 8, 4), (4, 8, 4, 2), (8, 8, 3, 1)], 392
        else:
            plan, features = [(args.history_length, 4, 5, 5), (4, 8, 5, 5)], 72
        self.convs = nn.Sequential(*(m for p in plan for m in (nn.Conv2d(*p), nn.ReLU())))
        self.fc_h_v = NoisyLinear(features, args.hidden_size, args.noisy_std)
        self.fc_h_a = NoisyLinear(features, args.hidden_size, args.noisy_std)
        self.fc_z_v = NoisyLinear(args.hidden_size, self.atoms, args.noisy_std)
        self.fc_z_a = NoisyLinear(args.hidden_size, actions * self.atoms, args.noisy_std)

    def forward(self, x):
        x = self.convs(x).flatten(1)
        v = self.fc_z_v(self.fc_h_v(x).relu())[:, None]
        a = self.fc_z_a(self.fc_h_a(x).relu()).view(-1, self.actions, self.atoms)
        return (v + a - a.mean(1, keepdim=True)).softmax(2)
