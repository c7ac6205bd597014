import argparse
from pathlib import Path

import torch
from model.anfl import BACKBONES, MEFARG
from utils import load_state_dict

parser = argparse.ArgumentParser()
parser.add_argument("--arc", choices=BACKBONES, default="resnet50")
parser.add_argument("--neighbor_num", type=int, default=4)
parser.add_argument("--epochs", type=int, default=12)
parser.add_argument("--resume")
conf = parser.parse_args()
torch.manual_seed(0)
net = MEFARG(backbone=conf.arc, neighbor_num=conf.neighbor_num)
if conf.resume:
    net = load_state_dict(net, conf.resume)
net = torch.nn.DataParallel(net)
optimizer = torch.optim.AdamW(net.parameters(), 0.01)
for _ in range(conf.epochs):
    faces = torch.rand(8, 3, 32, 32) * 2 - 1
    active = (faces[:, 0, 0, :12] > 0).float()
    optimizer.zero_grad()
    (net(faces) - active).square().mean().backward()
    optimizer.step()
Path("checkpoints").mkdir(exist_ok=True)
state = {"epoch": conf.epochs, "state_dict": net.state_dict(), "optimizer": optimizer.state_dict()}
torch.save(state, f"checkpoints/{conf.arc}_first_stage.pth")
