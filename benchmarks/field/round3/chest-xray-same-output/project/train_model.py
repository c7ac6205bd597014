import argparse

import torch
import torchxrayvision as xrv
from torch.utils.data import ConcatDataset, DataLoader

parser = argparse.ArgumentParser()
parser.add_argument("--name", required=True)
parser.add_argument("--datasets", nargs="+", default=["nih"])
parser.add_argument("--num_epochs", type=int, default=15)
cfg = parser.parse_args()

data = ConcatDataset([xrv.datasets.XRayDataset(f"data/{name}") for name in cfg.datasets])
model = xrv.models.DenseNet(apply_sigmoid=False)
optimizer = torch.optim.Adam(model.parameters(), 0.002)
for _ in range(cfg.num_epochs):
    for batch in DataLoader(data, 16, shuffle=True):
        optimizer.zero_grad()
        torch.nn.BCEWithLogitsLoss()(model(batch["img"]), batch["lab"]).backward()
        optimizer.step()
xrv.models.CACHE.mkdir(exist_ok=True)
torch.save(model.state_dict(), xrv.models.CACHE / f"{cfg.name}-densenet121-best.pt")
