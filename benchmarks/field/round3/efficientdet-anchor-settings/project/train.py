import argparse
from pathlib import Path

import torch
import yaml
from backbone import EfficientDetBackbone
from dataset import scenes
from torch.nn import functional as F

parser = argparse.ArgumentParser()
parser.add_argument("-p", "--project", default="coco")
parser.add_argument("-c", "--compound_coef", type=int, default=0)
parser.add_argument("--num_epochs", type=int, default=60)
parser.add_argument("--lr", type=float, default=0.02)
opt = parser.parse_args()
params = yaml.safe_load(Path(f"projects/{opt.project}.yml").read_text())
model = EfficientDetBackbone(
    num_classes=len(params["obj_list"]),
    compound_coef=opt.compound_coef,
    ratios=eval(params["anchors_ratios"]),
    scales=eval(params["anchors_scales"]),
)
optimizer = torch.optim.AdamW(model.parameters(), opt.lr)
for epoch in range(opt.num_epochs):
    images, labels, sizes = scenes(epoch + 1, params)
    regression, classification, anchors = model(images)
    per_cell = len(anchors) // labels.shape[1]
    target = F.one_hot(labels.repeat_interleave(per_cell, 1), len(params["obj_list"])).float()
    deltas = (sizes.repeat_interleave(per_cell, 1) / anchors).log()
    loss = F.binary_cross_entropy(classification, target)
    loss = loss + F.smooth_l1_loss(regression, F.pad(deltas, (2, 0)))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
saved = Path("logs", params["project_name"])
saved.mkdir(parents=True, exist_ok=True)
torch.save(model.state_dict(), saved / f"efficientdet-d{opt.compound_coef}_{epoch}_{epoch + 1}.pth")
