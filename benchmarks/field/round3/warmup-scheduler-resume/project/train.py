import argparse
import os

import torch
from model import TokenModel
from torch.optim.lr_scheduler import CosineAnnealingLR, StepLR
from warmup_scheduler.scheduler import GradualWarmupScheduler

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=16)
parser.add_argument("--warmup", type=int, default=3)
parser.add_argument("--schedule", choices=["cosine", "step"], default="cosine")
parser.add_argument("--lr", type=float, default=0.02)
parser.add_argument("--width", type=int, default=16)
parser.add_argument("--resume")
args = parser.parse_args()
torch.manual_seed(1)

train, valid = torch.load("data/train.pt"), torch.load("data/valid.pt")
model = TokenModel(20, args.width)
optimizer = torch.optim.AdamW(model.parameters(), args.lr)
if args.schedule == "cosine":
    decay = CosineAnnealingLR(optimizer, args.epochs - args.warmup + 1)
else:
    decay = StepLR(optimizer, 5, 0.3)
scheduler = GradualWarmupScheduler(optimizer, args.warmup, decay)

start = 1
if args.resume:
    checkpoint = torch.load(args.resume, weights_only=False)
    model.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    scheduler.load_state_dict(checkpoint["scheduler"])
    start = checkpoint["epoch"] + 1

os.makedirs("checkpoints", exist_ok=True)
for epoch in range(start, args.epochs + 1):
    for batch in train.split(32):
        loss = model(batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch} lr {optimizer.param_groups[0]['lr']:.5f} loss {loss.item():.4f}")
    scheduler.step()
    if epoch % 4 == 0:
        parts = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
        state = {name: part.state_dict() for name, part in parts.items()}
        torch.save({"epoch": epoch, **state}, f"checkpoints/epoch_{epoch:02}.pth")
with torch.no_grad():
    print(f"RESULT {model.eval()(train):.4f} {model(valid):.4f}")
