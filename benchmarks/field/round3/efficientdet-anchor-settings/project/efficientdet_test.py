from pathlib import Path

import torch
import yaml
from backbone import EfficientDetBackbone
from dataset import scenes

compound_coef = 3
threshold = 0.2
params = yaml.safe_load(Path("projects/site.yml").read_text())

model = EfficientDetBackbone(
    compound_coef=compound_coef,
    num_classes=len(params["obj_list"]),
    ratios=params["anchors_ratios"],
    scales=params["anchors_scales"],
)
model.load_state_dict(torch.load(f"logs/site/efficientdet-d{compound_coef}_59_60.pth"))
model.requires_grad_(False)
model.eval()

regression, classification, anchors = model(scenes(0, params)[0])
scores = classification.amax(2)
boxes = (regression[..., 2:].exp() * anchors)[scores > threshold]
print(f"RESULT {len(boxes)} {scores.mean():.4f} {boxes.mean():.3f}")
