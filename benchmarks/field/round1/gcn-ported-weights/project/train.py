import argparse
import os

import torch
from net import Net

parser = argparse.ArgumentParser()
parser.add_argument("--hidden", type=int, default=16)
parser.add_argument("--epochs", type=int, default=200)
args = parser.parse_args()

graph = torch.load("data/graph.pt")
model = Net(graph["x"].shape[1], args.hidden, 3)
optimizer = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4)
for _ in range(args.epochs):
    scores = model(graph["x"], graph["edge_index"])[graph["train"]]
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(scores, graph["y"][graph["train"]]).backward()
    optimizer.step()
os.makedirs("runs", exist_ok=True)
torch.save(model.state_dict(), "runs/gcn.pt")
