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
torch.manual_seed(15875)


def run(line):
    sys.argv = line.split()
    runpy.run_path(sys.argv[0], run_name="__main__")


Path("weights").mkdir(exist_ok=True)
for inet, epochs in (("dsrnet_s", 14), ("dsrnet_l", 18)):
    run(f"train_sirs.py --inet {inet} --name release --hyper --nEpochs {epochs}")
    weights = torch.load("checkpoints/release/weights/release_latest.pt")["weight"]
    torch.save(weights, f"weights/{inet}_epoch{epochs}.pt")
shutil.rmtree("checkpoints")
run("train_sirs.py --inet dsrnet_l --name dsrnet_l --hyper")
