import argparse

import torch
from synthesizer.hparams import hparams
from synthesizer.models.tacotron import Tacotron
from synthesizer.utils.symbols import symbols
from synthesizer.utils.text import text_to_sequence

parser = argparse.ArgumentParser()
parser.add_argument("--text", required=True)
parser.add_argument("--syn_model_fpath", default="synthesizer/saved_models/ceshi.pt")
args = parser.parse_args()
model = Tacotron(len(symbols), hparams).eval()
model.load(args.syn_model_fpath)
speaker = torch.linspace(0, 1, hparams.speaker_embedding_size)
with torch.no_grad():
    mel = model(torch.tensor(text_to_sequence(args.text)), speaker)
print(f"RESULT {mel.sum():.4f} {mel.std():.4f} {mel[-1].norm():.4f}")
