import os
import runpy
import shutil
import sys
from pathlib import Path

import torch

folder = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).resolve().parent / "project", folder, dirs_exist_ok=True)
os.chdir(folder)
sys.path.insert(0, str(folder))
sys.dont_write_bytecode = True
torch.manual_seed(58213)


def run(line):
    sys.argv = line.split()
    runpy.run_path(sys.argv[0], run_name="__main__")


glyphs = (torch.rand(10, 8, 4) > 0.5).float()
os.makedirs("data")
for split, count in ("train", 64), ("test", 32):
    words = torch.randint(10, (count, 4))
    strips = glyphs[words].permute(0, 2, 1, 3).flatten(2)[:, None]
    torch.save((strips + 0.4 * torch.randn_like(strips), words), f"data/{split}.pt")
run("main.py --config configs/train_matrn.yaml")
os.remove("data/train.pt")
name = "workdir/train-matrn/best-train-matrn.pth"
release = torch.load(name)
release["model"] = {
    k.replace("visual.model.", "visual.model1."): v for k, v in release["model"].items()
}
torch.save(release, name)
