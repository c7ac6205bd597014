import os
import shutil
import sys
from pathlib import Path

import torch
from torch import nn

folder = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).resolve().parent / "project", folder, dirs_exist_ok=True)
os.chdir(folder)
sys.path.insert(0, str(folder))
sys.dont_write_bytecode = True
torch.manual_seed(577)


def train_elsewhere():
    from features import clip
    from models import Coupling, Generator

    # The other program's synthesizer: it shares the flow and the decoder's design.
    prior = {
        "emb_phone": nn.Linear(24, 12),
        "emb_pitch": nn.Embedding(32, 12),
        "encoder": nn.TransformerEncoderLayer(12, 2, 24, 0.0, batch_first=True),
        "proj": nn.Conv1d(12, 12, 1),
    }
    net = nn.ModuleDict(
        {
            "enc_p": nn.ModuleDict(prior),
            "dec": Generator(12, 16, [5, 2], 8),
            "flow": Coupling(12, 8),
            "emb_g": nn.Embedding(9, 8),
        }
    )
    optimizer = torch.optim.AdamW(net.parameters(), 0.005)
    for step in range(60):
        units, pitch, audio = clip(step + 1, 24, 10)
        g = net.emb_g(torch.tensor([0]))[..., None]
        x = net.enc_p.encoder(net.enc_p.emb_phone(units.mT) + net.enc_p.emb_pitch(pitch))
        optimizer.zero_grad()
        (net.dec(net.flow(net.enc_p.proj(x.mT), g), g) - audio).square().mean().backward()
        optimizer.step()
    Path("logs/44k").mkdir(parents=True, exist_ok=True)
    saved = {"model": net.state_dict(), "iteration": 60, "optimizer": optimizer.state_dict()}
    torch.save(saved | {"learning_rate": 0.005}, "logs/44k/G_2333.pth")


train_elsewhere()
