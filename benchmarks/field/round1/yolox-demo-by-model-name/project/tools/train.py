import argparse
import sys
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))
from yolox.exp import get_exp

parser = argparse.ArgumentParser()
parser.add_argument("-n", "--name")
parser.add_argument("-f", "--exp_file")
args = parser.parse_args()
torch.manual_seed(0)
exp = get_exp(args.exp_file, args.name)
model = exp.get_model()
optimizer = torch.optim.SGD(model.parameters(), 0.2, momentum=0.9)
for _ in range(exp.max_epoch):
    out = model(torch.rand(4, 3, *exp.test_size))
    optimizer.zero_grad()
    torch.nn.functional.binary_cross_entropy_with_logits(out, torch.rand_like(out) ** 4).backward()
    optimizer.step()
folder = Path("YOLOX_outputs", exp.exp_name)
folder.mkdir(parents=True, exist_ok=True)
state = {
    "start_epoch": exp.max_epoch,
    "model": model.state_dict(),
    "optimizer": optimizer.state_dict(),
}
torch.save(state, folder / "best_ckpt.pth")
