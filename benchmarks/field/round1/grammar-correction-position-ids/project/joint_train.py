from pathlib import Path

import torch
from config import parse_args
from model import JointModel
from torch.nn.functional import cross_entropy

args = parse_args()
torch.manual_seed(0)
model = JointModel(args)
optimizer = torch.optim.AdamW(model.parameters(), 5e-3)
for _ in range(10):
    ids = torch.randint(1, 64, (8, args.padding_size))
    optimizer.zero_grad()
    sum(cross_entropy(out.mT, ids % out.shape[-1]) for out in model(ids)).backward()
    optimizer.step()
folder = Path(args.checkpoints, args.checkp)
folder.mkdir(parents=True, exist_ok=True)
torch.save({"model": model.state_dict(), "epoch": 10}, folder / "checkpoint.pt")
