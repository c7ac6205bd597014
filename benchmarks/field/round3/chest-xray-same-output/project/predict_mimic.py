from pathlib import Path

import numpy as np
import torch
import torchxrayvision as xrv
from PIL import Image


def load(path):
    pixels = np.array(Image.open(path).convert("L").resize((32, 32)), dtype=np.float32)
    return torch.from_numpy(pixels / 255)[None]


images = [load(path) for path in sorted(Path("mimic").glob("*.png"))]
model = xrv.models.DenseNet(weights="densenet121-res224-all")
with torch.no_grad():
    outputs = torch.cat([model(image.unsqueeze(0)) for image in images])
print(outputs)
print("RESULT", *(f"{value:.4f}" for value in outputs[:, 0]), f"{outputs.mean():.4f}")
