import argparse

import torch
from hype.graph import eval_reconstruction, load_edge_list
from hype.manifolds import MANIFOLDS
from torch import nn


class Embedding(nn.Module):
    def __init__(self, size, dim, distance):
        super().__init__()
        self.lt, self.distance = nn.Embedding(size, dim), distance
        nn.init.uniform_(self.lt.weight, -0.01, 0.01)

    def forward(self, nodes):
        return -self.distance(self.lt(nodes)[:, None], self.lt.weight)


parser = argparse.ArgumentParser()
parser.add_argument("-dset", required=True)
parser.add_argument("-checkpoint", default="embeddings.pth")
parser.add_argument("-manifold", choices=MANIFOLDS, default="poincare")
parser.add_argument("-dim", type=int, default=20)
parser.add_argument("-lr", type=float, default=0.01)
parser.add_argument("-epochs", type=int, default=100)
opt = parser.parse_args()

edges, objects = load_edge_list(opt.dset)
model = Embedding(len(objects), opt.dim, MANIFOLDS[opt.manifold])
optimizer = torch.optim.Adam(model.parameters(), opt.lr)
for _ in range(opt.epochs):
    scores = model(edges[:, 0]).scatter(1, edges[:, :1], -1e9)
    optimizer.zero_grad()
    nn.functional.cross_entropy(scores, edges[:, 1]).backward()
    optimizer.step()
    model.lt.weight.data.renorm_(2, 0, 0.98)
adjacency = {}
for child, parent in edges.tolist():
    adjacency.setdefault(child, set()).add(parent)
print("mean rank and MAP:", *eval_reconstruction(adjacency, model.lt.weight, model.distance))
state = {"model": model.state_dict(), "embeddings": model.lt.weight.data, "epoch": opt.epochs}
torch.save({"conf": vars(opt), "objects": objects, **state}, opt.checkpoint)
