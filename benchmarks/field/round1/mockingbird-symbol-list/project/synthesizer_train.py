import sys
from pathlib import Path

import torch
from synthesizer.hparams import hparams
from synthesizer.models.tacotron import Tacotron
from synthesizer.utils.symbols import symbols

torch.manual_seed(0)
model = Tacotron(len(symbols), hparams)
optimizer = torch.optim.Adam(model.parameters(), 0.01)
spectra = torch.randn(len(symbols), hparams.num_mels)
for _ in range(25):
    chars = torch.randint(len(symbols), (40,))
    mel = model(chars, torch.rand(hparams.speaker_embedding_size))
    optimizer.zero_grad()
    (mel - spectra[chars].repeat_interleave(2, 0)).abs().mean().backward()
    optimizer.step()
    model.step += 1
folder = Path("synthesizer/saved_models")
folder.mkdir(exist_ok=True)
model.save(folder / f"{sys.argv[1]}.pt", optimizer)
