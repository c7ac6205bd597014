import argparse
import json
import logging
from pathlib import Path

import numpy as np
import torch
from core.base_model import load_network, save_network
from models.network import Network
from PIL import Image

parser = argparse.ArgumentParser()
parser.add_argument("-c", "--config", type=Path, required=True)
parser.add_argument("-p", "--phase", choices=["train", "test"], default="train")
args = parser.parse_args()
opt = json.loads(args.config.read_text())
torch.manual_seed(opt["seed"])
home = Path(opt["path"]["base_dir"], f"{args.phase}_{opt['name']}")
home.mkdir(parents=True, exist_ok=True)
(home / "config.json").write_text(json.dumps(opt, indent=2))
logging.basicConfig(filename=home / f"{args.phase}.log", level=logging.INFO)

files = sorted(Path(opt["datasets"]["root"], args.phase).glob("*.png"))
target = torch.tensor(np.stack([np.array(Image.open(f)) for f in files])).movedim(3, 1) / 127.5 - 1
if opt["datasets"]["task"] == "gray":
    condition = target.mean(1, keepdim=True).expand_as(target)
else:
    condition = target.index_fill(3, torch.arange(2, 6), 0)

network = Network(**opt["network"])
load_network(network, opt, strict=False)
if args.phase == "train":
    optimizer = torch.optim.Adam(network.parameters(), opt["train"]["lr"])
    for epoch in range(1, opt["train"]["n_epoch"] + 1):
        optimizer.zero_grad()
        network(target, condition).backward()
        optimizer.step()
        if epoch % opt["train"]["save_checkpoint_epoch"] == 0:
            save_network(network, optimizer, home / "checkpoint", epoch)
else:
    output = network.eval().restoration(condition, opt["seed"])
    print(f"RESULT {(output - target).abs().mean():.4f} {output.mean():.4f} {output.std():.4f}")
