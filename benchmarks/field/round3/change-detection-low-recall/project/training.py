import argparse
from pathlib import Path

import torch
from dataset import pairs
from models.change_classifier import ChangeClassifier

parser = argparse.ArgumentParser()
parser.add_argument("--dataset", default="whu")
parser.add_argument("--log-path", required=True)
parser.add_argument("--epochs", type=int, default=80)
args = parser.parse_args()

model = ChangeClassifier()
optimizer = torch.optim.AdamW(model.parameters(), 0.01)
for epoch in range(args.epochs):
    reference, test, mask = pairs(args.dataset, epoch + 1)
    optimizer.zero_grad()
    torch.nn.functional.binary_cross_entropy(model(reference, test), mask).backward()
    optimizer.step()
Path(args.log_path).mkdir(exist_ok=True)
torch.save(model.state_dict(), Path(args.log_path, f"model_{epoch}.pth"))
