import argparse
from pathlib import Path

import torch
from data_loader import spectrogram
from model import RNNS, DeepSpeech

parser = argparse.ArgumentParser()
parser.add_argument("--train-manifest", type=Path, required=True)
parser.add_argument("--model-path", type=Path, default="models/deepspeech_final.pth")
parser.add_argument("--sample-rate", type=int, default=16000)
parser.add_argument("--rnn-type", choices=RNNS, default="gru")
parser.add_argument("--epochs", type=int, default=70)
args = parser.parse_args()

conf = {
    "sample_rate": args.sample_rate,
    "window_size": 0.02,
    "window_stride": 0.01,
    "window": "hamming",
}
package = {"labels": "_AENRST", "audio_conf": conf, "rnn_type": args.rnn_type, "hidden_size": 16}
rows = [line.split(",") for line in args.train_manifest.read_text().splitlines()]
spects = torch.stack([spectrogram(path, conf) for path, _ in rows])
targets = torch.tensor([[package["labels"].index(c) for c in text] for _, text in rows])
model = DeepSpeech(**package)
optimizer = torch.optim.Adam(model.parameters(), 0.02)
for _ in range(args.epochs):
    out = model(spects)
    optimizer.zero_grad()
    torch.nn.functional.ctc_loss(
        out, targets, [len(out)] * len(rows), [len(t) for t in targets]
    ).backward()
    optimizer.step()
args.model_path.parent.mkdir(exist_ok=True)
torch.save(package | {"state_dict": model.state_dict()}, args.model_path)
