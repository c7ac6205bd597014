import os
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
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


phase = torch.arange(400.0)[:, None] * torch.pi / 6 + torch.tensor([0.0, 2.0])
series = (phase.sin() + 0.2 * torch.randn(400, 2)) * torch.tensor([40, 4]) + torch.tensor([310, 18])
os.makedirs("dataset")
np.savetxt("dataset/load.csv", series.numpy(), "%.3f", ",", header="load,OT", comments="")
run("run_longExp.py --is_training 1 --model_id load_48_12")
