import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

target = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).parent / "project", target, dirs_exist_ok=True)


def python(line):
    subprocess.run([sys.executable, "-B", *line.split()], cwd=target, check=True)


def picture(name, seed, size):
    path = target / name
    path.parent.mkdir(parents=True, exist_ok=True)
    blobs = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), dtype=np.uint8)
    Image.fromarray(blobs).resize(size, Image.Resampling.BICUBIC).save(path)


picture("demo_image/demo_1.png", 1, (90, 30))
picture("demo_image/demo_2.png", 2, (70, 24))
python("train.py --FeatureExtraction ResNet --SequenceModeling BiLSTM --Prediction CTC")
