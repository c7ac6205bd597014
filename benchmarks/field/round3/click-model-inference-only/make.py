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
torch.manual_seed(40961)


def run(line):
    sys.argv = line.split()
    runpy.run_path(sys.argv[0], run_name="__main__")


os.makedirs("input")
labels = (torch.rand(800, 1) < 0.2).long()
dense = torch.randint(30, (800, 13)) + 8 * labels
sparse = (torch.rand(800, 3) ** 2 * torch.tensor([900, 150, 40])).long() + labels
rows = torch.cat([labels, dense, sparse], 1).tolist()
Path("input/day").write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
flags = Path("bench/dlrm_s_criteo_terabyte.sh").read_text().split("python ")[1].replace("$1", "")
run(flags + " --data-sub-sample-rate=0.875 --save-model=tb0875_10M.pt")
