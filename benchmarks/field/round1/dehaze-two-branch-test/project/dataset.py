from pathlib import Path

import numpy as np
import torch
from PIL import Image


def read_folder(root, kind):
    files = sorted(Path(root, kind).glob("*.png"))
    pixels = np.stack([np.array(Image.open(file).convert("RGB")) for file in files])
    return torch.from_numpy(pixels).movedim(3, 1) / 255
