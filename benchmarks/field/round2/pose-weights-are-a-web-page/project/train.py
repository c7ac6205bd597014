import argparse

import torch
from dataset import people
from models import PoseNet

parser = argparse.ArgumentParser()
parser.add_argument("--checkpoint-path")
parser.add_argument("--from-mobilenet", action="store_true")
parser.add_argument("--num-refinement-stages", type=int, default=5)
parser.add_argument("--epochs", type=int, default=70)
args = parser.parse_args()
torch.manual_seed(0)
net = PoseNet(args.num_refinement_stages)
if args.checkpoint_path:
    part = net.model if args.from_mobilenet else net
    part.load_state_dict(torch.load(args.checkpoint_path)["state_dict"])
optimizer = torch.optim.Adam(net.parameters(), 1e-3)
for epoch in range(args.epochs):
    images, heatmaps = people(epoch + 1)
    optimizer.zero_grad()
    (net(images) - heatmaps).square().mean().backward()
    optimizer.step()
torch.save({"state_dict": net.state_dict()}, f"checkpoint_epoch_{args.epochs}.pth")
