import argparse
import json
from pathlib import Path

import torch
from features import clip
from models import SynthesizerTrn
from utils import load_checkpoint

parser = argparse.ArgumentParser()
parser.add_argument("-m", "--model_path", default="logs/44k/G_0.pth")
parser.add_argument("-c", "--config_path", default="configs/config.json")
parser.add_argument("-s", "--spk", required=True)
parser.add_argument("-t", "--trans", type=int, default=0)
args = parser.parse_args()

torch.manual_seed(52468)
hps = json.loads(Path(args.config_path).read_text())
net_g = SynthesizerTrn(**hps["model"])
load_checkpoint(args.model_path, net_g)
net_g.eval()
units, f0, _ = clip(0, hps["model"]["ssl_dim"], hps["data"]["hop_length"])
with torch.no_grad():
    audio = net_g(units, f0 + args.trans, torch.tensor([hps["spk"][args.spk]]))
print(f"RESULT {audio.std():.4f} {audio.abs().max():.4f}")
