import argparse
import json
from pathlib import Path

import torch
from models import CompletionNetwork
from PIL import Image
from utils import punch, read_image

parser = argparse.ArgumentParser()
for name in ("model", "config", "input_img", "output_img"):
    parser.add_argument(name)
args = parser.parse_args()

config = json.loads(Path(args.config).read_text())
model = CompletionNetwork()
model.load_state_dict(torch.load(args.model, map_location="cpu"))
image = read_image(args.input_img)[None]
x, mask = punch(image, config["mpv"], 5, 6, config["hole_size"])
with torch.no_grad():
    completed = image.lerp(model(x), mask)
Image.fromarray(completed[0].mul(255).byte().movedim(0, 2).numpy()).save(args.output_img)
hole = mask.bool().expand_as(image)
print(f"RESULT {(completed - image)[hole].abs().mean():.4f} {completed[hole].mean():.4f}")
