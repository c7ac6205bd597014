import argparse

import torch
from model.ema import EMA
from model.qanet import QANet
from trainer import Trainer

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=30)
parser.add_argument("--d_model", type=int, default=16)
parser.add_argument("--lr", type=float, default=1e-3)
parser.add_argument("--use_ema", action="store_true")
parser.add_argument("--decay", type=float, default=0.9999)
parser.add_argument("--resume", default="")
parser.add_argument("--seed", type=int, default=123)
args = parser.parse_args()
torch.manual_seed(args.seed)

model = QANet(args.d_model)
ema = EMA(args.decay)
if args.use_ema:
    ema.register(model)
optimizer = torch.optim.Adam(model.parameters(), args.lr, betas=(0.8, 0.999))
Trainer(args, model, optimizer, ema).train(
    torch.load("datasets/train.pt"), torch.load("datasets/dev.pt")
)
