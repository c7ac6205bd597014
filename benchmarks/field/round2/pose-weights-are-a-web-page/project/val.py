import argparse

import torch
from dataset import people
from models import PoseNet

parser = argparse.ArgumentParser()
parser.add_argument("--checkpoint-path", required=True)
parser.add_argument("--num-refinement-stages", type=int, default=5)
args = parser.parse_args()
net = PoseNet(args.num_refinement_stages).eval()
checkpoint = torch.load(args.checkpoint_path)
net.load_state_dict(checkpoint["state_dict"])
images, heatmaps = people(0)
with torch.no_grad():
    found = net(images)
print(f"RESULT {(found - heatmaps).norm():.4f} {found.max():.4f}")
