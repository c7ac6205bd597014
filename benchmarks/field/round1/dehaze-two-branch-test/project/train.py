import argparse
import os

import torch
from dataset import read_folder
from model import FusionNet

parser = argparse.ArgumentParser()
parser.add_argument("--data_dir", default="data/train")
parser.add_argument("--train_epoch", type=int, default=8000)
parser.add_argument("--learning_rate", type=float, default=5e-3)
args = parser.parse_args()

hazy, clean = read_folder(args.data_dir, "hazy"), read_folder(args.data_dir, "clean")
net = torch.nn.DataParallel(FusionNet())
optimizer = torch.optim.Adam(net.parameters(), args.learning_rate)
for _ in range(args.train_epoch):
    optimizer.zero_grad()
    torch.nn.functional.smooth_l1_loss(net(hazy), clean).backward()
    optimizer.step()
os.makedirs("checkpoints", exist_ok=True)
torch.save(
    {
        "epoch": args.train_epoch,
        "model_state_dict": net.state_dict(),
        "optimizer_state_dict": optimizer.state_dict(),
    },
    "checkpoints/best.pkl",
)
