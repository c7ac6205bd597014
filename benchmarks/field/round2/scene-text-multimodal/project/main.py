import argparse
from importlib import import_module
from pathlib import Path

import torch
import yaml
from torch.nn.functional import cross_entropy

parser = argparse.ArgumentParser()
parser.add_argument("--config", type=Path, required=True)
parser.add_argument("--phase", choices=["train", "test"], default="train")
parser.add_argument("--checkpoint")
parser.add_argument(
    "--model_eval", choices=["alignment", "vision", "language"], default="alignment"
)
args = parser.parse_args()
config = yaml.safe_load(Path("configs/template.yaml").read_text()) | yaml.safe_load(
    args.config.read_text()
)
if args.phase == "test":
    torch.manual_seed(0)

module, _, name = config["model"].rpartition(".")
model = getattr(import_module(module), name)(config)
if args.checkpoint:
    model.load_state_dict(torch.load(args.checkpoint)["model"], strict=config["strict"])
images, words = torch.load(f"data/{args.phase}.pt")
if args.phase == "train":
    optimizer = torch.optim.Adam(model.parameters(), config["lr"])
    for _ in range(config["epochs"]):
        optimizer.zero_grad()
        sum(cross_entropy(logits.mT, words) for logits in model(images)[0].values()).backward()
        optimizer.step()
    workdir = Path("workdir", config["name"])
    workdir.mkdir(parents=True, exist_ok=True)
    torch.save(
        {"model": model.state_dict(), "opt": optimizer.state_dict()},
        workdir / f"best-{config['name']}.pth",
    )
else:
    with torch.no_grad():
        outputs = model.eval()(images)[0]
    right = (outputs[args.model_eval].argmax(-1) == words).all(1).float().mean()
    print(f"RESULT {right:.4f}", *(f"{cross_entropy(x.mT, words):.4f}" for x in outputs.values()))
