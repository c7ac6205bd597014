import argparse

import torch
from data_loader import spectrogram
from model import DeepSpeech

parser = argparse.ArgumentParser()
parser.add_argument("--model-path", default="models/deepspeech_final.pth")
parser.add_argument("--audio-path", required=True)
args = parser.parse_args()

model = DeepSpeech.load_model(args.model_path).eval()
with torch.no_grad():
    scores, best = model(spectrogram(args.audio_path, model.audio_conf)[None])[:, 0].max(-1)
text = "".join(model.labels[i] for i in best.unique_consecutive() if i)
print(f"RESULT [{text}] {scores.exp().mean():.2f}")
