import json
from pathlib import Path

import torch
from models import SynthesizerTrn
from text import intersperse, symbols, text_to_sequence

hps = json.loads(Path("configs/my_voice.json").read_text())


def get_text(sentence):
    ids = text_to_sequence(sentence, hps["data"]["text_cleaners"])
    return torch.tensor([intersperse(ids) if hps["data"]["add_blank"] else ids])


net_g = SynthesizerTrn(len(symbols), **hps["model"]).eval()
net_g.load_state_dict(torch.load("logs/my_voice/G_180.pth")["model"])
with torch.no_grad():
    spec = net_g(get_text("the thin cat is singing over a ship"))[0]
print(f"RESULT {spec.mean():.4f} {spec.std():.4f} {spec[5, 2]:.4f}")
