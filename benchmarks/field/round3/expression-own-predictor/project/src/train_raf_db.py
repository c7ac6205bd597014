import argparse
import os

import torch
from src.dataset import faces
from src.networks import ResNet18ARM

parser = argparse.ArgumentParser()
parser.add_argument("--pretrained", help="weights of a face recognition backbone")
parser.add_argument("--epochs", type=int, default=37)
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--drop_rate", type=float, default=0.0)
args = parser.parse_args()

model = ResNet18ARM(drop_rate=args.drop_rate)
if args.pretrained:
    state = torch.load(args.pretrained)["state_dict"]
    model.load_state_dict({k: v for k, v in state.items() if not k.startswith("fc.")}, strict=False)
optimizer = torch.optim.Adam(model.parameters(), args.lr)
for epoch in range(1, args.epochs + 1):
    images, labels = faces(epoch)
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(images), labels).backward()
    optimizer.step()
os.makedirs("models", exist_ok=True)
torch.save(
    {
        "iter": epoch,
        "model_state_dict": model.state_dict(),
        "optimizer_state_dict": optimizer.state_dict(),
    },
    f"models/epoch{epoch}.pth",
)
