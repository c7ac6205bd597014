import argparse
import json
from pathlib import Path

import torch
from models import Generator

parser = argparse.ArgumentParser()
parser.add_argument("--checkpoint_file", type=Path, required=True)
a = parser.parse_args()
h = json.loads(a.checkpoint_file.with_name("config.json").read_text())
generator = Generator(h).eval()
checkpoint = torch.load(a.checkpoint_file, map_location="cpu")
generator.load_state_dict(checkpoint["generator"])
mel = torch.outer(torch.arange(h["num_mels"]), torch.linspace(0, 3, 40)).cos()
with torch.no_grad():
    audio = generator(mel[None])
print(f"RESULT {audio.sum():.4f} {audio.norm():.4f} {audio.max():.4f}")
