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


os.makedirs("wordnet")
rows = []
for node in torch.randperm(40).tolist():
    parent = node
    while parent:
        parent = (parent - 1) // 3
        rows.append(f"noun{node}.n.01,noun{parent}.n.01,1\n")
Path("wordnet/noun_closure.csv").write_text("id1,id2,weight\n" + "".join(rows))
run(Path("train-nouns.sh").read_text().removeprefix("python "))
