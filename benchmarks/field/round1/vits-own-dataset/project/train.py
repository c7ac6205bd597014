import argparse
import json
from pathlib import Path

import torch
from models import SynthesizerTrn
from text import cleaned_text_to_sequence, intersperse, symbols, text_to_sequence

parser = argparse.ArgumentParser()
parser.add_argument("-c", "--config", required=True)
parser.add_argument("-m", "--model", required=True)
args = parser.parse_args()
hps = json.loads(Path(args.config).read_text())
data, examples = hps["data"], []
for line in Path(data["training_files"]).read_text().splitlines():
    wav, text = line.split("|")
    if data["cleaned_text"]:
        ids = cleaned_text_to_sequence(text)
    else:
        ids = text_to_sequence(text, data["text_cleaners"])
    ids = intersperse(ids) if data["add_blank"] else ids
    examples.append((torch.tensor([ids]), torch.load(wav.replace(".wav", ".spec.pt"))))

net_g = SynthesizerTrn(len(symbols), **hps["model"])
optimizer = torch.optim.AdamW(net_g.parameters(), hps["train"]["learning_rate"])
schedule = examples * hps["train"]["epochs"]
for ids, spec in schedule:
    aligned = torch.nn.functional.interpolate(net_g(ids).mT, len(spec))[0].T
    optimizer.zero_grad()
    (aligned - spec).abs().mean().backward()
    optimizer.step()
logs = Path("logs", args.model)
logs.mkdir(parents=True, exist_ok=True)
(logs / "config.json").write_text(json.dumps(hps, indent=2))
torch.save(
    {"model": net_g.state_dict(), "iteration": len(schedule), "optimizer": optimizer.state_dict()},
    logs / f"G_{len(schedule)}.pth",
)
