"""Keep only what sampling needs from a training checkpoint."""

import argparse
import json
from pathlib import Path

import torch
from safetensors.torch import save_file

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("checkpoint", type=Path)
parser.add_argument("--output", "-o", type=Path)
args = parser.parse_args()
state = torch.load(args.checkpoint, map_location="cpu")
output = args.output or args.checkpoint.with_suffix(".safetensors")
save_file(state["model_ema"], output, metadata={"config": json.dumps(state["config"])})
