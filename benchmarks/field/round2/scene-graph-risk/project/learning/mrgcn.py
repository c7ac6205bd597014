import torch
from torch import nn


class RelationalConv(nn.Module):
    def __init__(self, inputs, outputs, relations):
        super().__init__()
        self.root = nn.Linear(inputs, outputs)
        self.weight = nn.Parameter(torch.randn(relations, inputs, outputs) / inputs**0.5)

    def forward(self, x, adjacency):
        return self.root(x) + torch.einsum("brij,bjf,rfo->bio", adjacency, x, self.weight)


class MRGCN(nn.Module):
    def __init__(self, num_layers, hidden_dim, num_relations, readout_type, activation):
        super().__init__()
        self.readout = {"mean": torch.mean, "add": torch.sum, "max": torch.amax}[readout_type]
        self.activation = getattr(nn.functional, activation)
        self.conv = []
        for layer in range(num_layers):
            self.conv.append(RelationalConv(hidden_dim if layer else 4, hidden_dim, num_relations))
        self.fc1 = nn.Linear(4 + num_layers * hidden_dim, hidden_dim)
        self.fc2 = nn.Linear(hidden_dim, 2)

    def forward(self, x, adjacency):
        stages = [x]
        for conv in self.conv:
            stages.append(self.activation(conv(stages[-1], adjacency)))
        return self.fc2(self.activation(self.fc1(self.readout(torch.cat(stages, -1), 1))))
