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
torch.manual_seed(26086)


def run(line):
    sys.argv = line.split()
    runpy.run_path(sys.argv[0], run_name="__main__")


Path("pretrained_models").mkdir(exist_ok=True)
for name in ("levir", "whu"):
    run(f"training.py --dataset {name} --log-path logs")
    # The release is older than the code, and its last mixing block sat in a wrapper.
    state = {
        key.replace("_mixing_mask.2.", "_mixing_mask.2._mixing."): value
        for key, value in torch.load("logs/model_79.pth").items()
    }
    torch.save(state, f"pretrained_models/{name}_best.pth")
shutil.rmtree("logs")
