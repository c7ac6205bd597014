import argparse

import torch
from loader import molecules
from model import Encoder


def load_encoder(args):
    gnn = Encoder(args.gnn_emb_dim, args.gnn_layers)
    if args.input_model_file:
        gnn.load_state_dict(torch.load(args.input_model_file, map_location="cpu"), strict=False)
    return gnn


parser = argparse.ArgumentParser()
parser.add_argument("--dataset", choices=["davis", "kiba"], default="davis")
parser.add_argument("--input_model_file", default="")
parser.add_argument("--gnn_emb_dim", type=int, default=20)
parser.add_argument("--gnn_layers", type=int, default=3)
parser.add_argument("--epochs", type=int, default=5)
args = parser.parse_args()
torch.manual_seed(0)
head = torch.nn.Linear(args.gnn_emb_dim, 1)
gnn = load_encoder(args)
optimizer = torch.optim.Adam([*gnn.parameters(), *head.parameters()], 1e-3)
x, adjacency, affinity = molecules(args.dataset)
losses = []
for _ in range(args.epochs):
    loss = (head(gnn(x, adjacency).mean(1))[:, 0] - affinity).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(f"RESULT {losses[0]:.4f} {losses[-1]:.4f}")
