import argparse
import json
from pathlib import Path

import torch
from models import CompletionNetwork
from utils import punch, read_image

parser = argparse.ArgumentParser()
parser.add_argument("data_dir")
parser.add_argument("result_dir")
parser.add_argument("--steps_1", type=int, default=120)
parser.add_argument("--hole_size", type=int, default=5)
args = parser.parse_args()

images = torch.stack([read_image(file) for file in sorted(Path(args.data_dir).glob("*.png"))])
mpv = images.mean((0, 2, 3)).tolist()
model = CompletionNetwork()
optimizer = torch.optim.Adam(model.parameters(), 0.01)
for top, left in torch.randint(images.shape[-1] - args.hole_size, (args.steps_1, 2)):
    x, mask = punch(images, mpv, top, left, args.hole_size)
    optimizer.zero_grad()
    ((model(x) - images) * mask).square().mean().backward()
    optimizer.step()
Path(args.result_dir).mkdir(exist_ok=True)
Path(args.result_dir, "config.json").write_text(json.dumps(vars(args) | {"mpv": mpv}))
torch.save(model.state_dict(), Path(args.result_dir, "model_cn"))
