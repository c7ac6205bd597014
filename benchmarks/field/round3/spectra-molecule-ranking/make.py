import json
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


common = ["H", "C", "O", "N", "P", "S", "Cl", "F", "Br", "I"]
params = Path("params.yaml")
released = params.read_text()
for name, elements in ("NPLIB1", common), ("MassSpecGym", [*common, "B", "As", "Si", "Se"]):
    os.makedirs(f"data/{name}")
    peaks = torch.rand(len(elements), 24) ** 4
    for split in "train", "test":
        rows = []
        for _ in range(24):
            atoms = torch.randint(len(elements), (6,))
            rows.append(
                {
                    "atoms": [elements[i] for i in atoms],
                    "bonds": [[i, int(torch.randint(i, ()))] for i in range(1, 6)],
                    "spectrum": [round(v, 3) for v in peaks[atoms].sum(0).tolist()],
                }
            )
        Path(f"data/{name}/{split}.json").write_text(json.dumps(rows))
    params.write_text(released.replace(", ".join(common), ", ".join(elements)))
    run(f"train.py --dataset {name}")
params.write_text(released)
