import os
import random
import runpy
import shutil
import sys
from pathlib import Path

import torch
from torch.nn import functional as F

folder = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).resolve().parent / "project", folder, dirs_exist_ok=True)
os.chdir(folder)
sys.path.insert(0, str(folder))
sys.dont_write_bytecode = True
torch.manual_seed(58213)


def run(line):
    sys.argv = line.split()
    runpy.run_path(sys.argv[0], run_name="__main__")


words = ["the", "ship", "is", "singing", "a", "thin", "cat", "runs", "over", "water"]
sounds, dice = torch.randn(128, 8), random.Random(3)
os.makedirs("wavs")
os.makedirs("filelists")
with open("filelists/my_voice_train.txt", "w") as listing:
    for number in range(12):
        sentence = " ".join(dice.sample(words, 5))
        frames = sounds[list(sentence.encode())].repeat_interleave(2, 0)
        torch.save(F.pad(frames, (0, 0, 0, 1)), f"wavs/{number}.spec.pt")
        print(f"wavs/{number}.wav|{sentence}", file=listing)
run("train.py -c configs/my_voice.json -m my_voice")
