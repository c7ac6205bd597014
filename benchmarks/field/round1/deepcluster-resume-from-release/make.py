import shutil
import subprocess
import sys
from pathlib import Path

import torch

target = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).parent / "project", target, dirs_exist_ok=True)


def python(line):
    subprocess.run([sys.executable, "-B", *line.split()], cwd=target, check=True)


python("main.py --arch alexnet --sobel --epochs 6 --exp models/alexnet")
path = target / "models/alexnet/checkpoint.pth.tar"
saved = torch.load(path)
del saved["optimizer"]
torch.save(saved, path)
