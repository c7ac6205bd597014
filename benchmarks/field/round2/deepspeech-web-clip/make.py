import os
import random
import runpy
import shutil
import sys
import wave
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


def speak(text, rate, name):
    """Each letter is a swell of two tones, 60 ms long."""
    time = np.arange(rate * 6 // 100) / rate
    pitches = [300 + 400 * "AENRST".index(letter) for letter in text]
    tones = [np.sin(2 * np.pi * p * time) + 0.5 * np.sin(3 * np.pi * p * time) for p in pitches]
    sound = (np.stack(tones) * np.sin(np.pi * time / 0.06) ** 2).ravel()
    with wave.open(name, "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes((sound * 12000).round().astype("<i2").tobytes())


dice = random.Random(2)
os.makedirs("corpus")
with open("corpus/manifest.csv", "w") as manifest:
    for number in range(16):
        text = "".join(dice.sample("AENRST", 5))
        speak(text, 16000, f"corpus/{number}.wav")
        print(f"corpus/{number}.wav,{text}", file=manifest)
run("train.py --train-manifest corpus/manifest.csv --model-path models/librispeech_pretrained.pth")
shutil.rmtree("corpus")
speak("STARE", 44100, "clip.wav")
