from pathlib import Path

import torch
from modules.model import ReportModel
from modules.options import parse_args
from modules.tokenizers import Tokenizer

args = parse_args()
torch.manual_seed(0)
tokenizer = Tokenizer(args)
model = ReportModel(args, tokenizer)
optimizer = torch.optim.Adam(model.parameters(), 0.01)
for _ in range(15):
    optimizer.zero_grad()
    model(tokenizer.ann["train"]).mean().backward()
    optimizer.step()
Path(args.save_dir).mkdir(exist_ok=True)
state = {"epoch": 15, "state_dict": model.state_dict(), "optimizer": optimizer.state_dict()}
torch.save(state, Path(args.save_dir, "model_best.pth"))
