import argparse
from pathlib import Path

import torch
import utils

parser = argparse.ArgumentParser()
parser.add_argument("--arch", default="Uformer")
parser.add_argument("--env", default="_")
parser.add_argument("--embed_dim", type=int, default=8)
parser.add_argument("--win_size", type=int, default=8)
parser.add_argument("--train_ps", type=int, default=128, help="patch size of training sample")
parser.add_argument("--nepoch", type=int, default=50)
opt = parser.parse_args()

log_dir = Path("log", opt.arch + opt.env)
(log_dir / "models").mkdir(parents=True, exist_ok=True)
(log_dir / "train.txt").write_text(f"{opt}\n")
model = torch.nn.DataParallel(utils.get_arch(opt))
optimizer = torch.optim.AdamW(model.parameters(), 0.005)
for epoch in range(1, opt.nepoch + 1):
    noisy, clean = utils.patches(epoch, opt.train_ps)
    optimizer.zero_grad()
    (model(noisy) - clean).abs().mean().backward()
    optimizer.step()
saved = {"epoch": epoch, "state_dict": model.state_dict(), "optimizer": optimizer.state_dict()}
torch.save(saved, log_dir / "models/model_best.pth")
