from itertools import pairwise

import torch
from torch import nn


class GraphConv(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(inputs, outputs)))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, graph, h):
        return graph @ h @ self.weight + self.bias


class GCNLayer(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.graph_conv = GraphConv(inputs, outputs)
        self.res_connection = nn.Linear(inputs, outputs)

    def forward(self, graph, h):
        return self.graph_conv(graph, h).relu() + self.res_connection(h).relu()


class MolEnc(nn.Module):
    def __init__(self, params, in_dim):
        super().__init__()
        widths = [in_dim, *params["gnn_channels"]]
        self.gnn_layers = nn.ModuleList(GCNLayer(a, b) for a, b in pairwise(widths))
        self.fc_graph = nn.Linear(widths[-1], params["final_embedding_dim"])

    def forward(self, graph, h):
        for layer in self.gnn_layers:
            h = layer(graph, h)
        return nn.functional.normalize(self.fc_graph(h.amax(1)))


class SpecEncMLP(nn.Module):
    def __init__(self, params):
        super().__init__()
        self.mz_fc1 = nn.Linear(params["mz_bins"], 32)
        self.mz_fc2 = nn.Linear(32, params["final_embedding_dim"])

    def forward(self, spectra):
        return nn.functional.normalize(self.mz_fc2(self.mz_fc1(spectra).relu()))
