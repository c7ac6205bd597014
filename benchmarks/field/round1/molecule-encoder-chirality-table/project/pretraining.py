import argparse
from pathlib import Path

import torch
from loader import molecules
from model import Encoder

parser = argparse.ArgumentParser()
parser.add_argument("--name", default="GEOM")
parser.add_argument("--gnn_emb_dim", type=int, default=20)
parser.add_argument("--gnn_layers", type=int, default=3)
args = parser.parse_args()
torch.manual_seed(0)
model = Encoder(args.gnn_emb_dim, args.gnn_layers)
model.decoder = torch.nn.Linear(args.gnn_emb_dim, 9)
optimizer = torch.optim.Adam(model.parameters(), 0.01)
x, adjacency, _ = molecules(args.name, 64)
for _ in range(15):
    visible = torch.rand(*x.shape[:2], 1) > 0.3
    logits = model.decoder(model(x * visible, adjacency))
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(logits.mT, x[..., 0]).backward()
    optimizer.step()
Path("checkpoints").mkdir(exist_ok=True)
torch.save(model.state_dict(), f"checkpoints/{args.name}.pth")
