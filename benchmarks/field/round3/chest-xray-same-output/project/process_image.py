import argparse

import numpy as np
import torch
import torchxrayvision as xrv
from PIL import Image

parser = argparse.ArgumentParser()
parser.add_argument("img_path")
parser.add_argument("-weights", default="densenet121-res224-all")
cfg = parser.parse_args()

img = xrv.datasets.normalize(np.array(Image.open(cfg.img_path).convert("L")), 255)
model = xrv.models.DenseNet(weights=cfg.weights)
with torch.no_grad():
    preds = model(torch.from_numpy(img)[None, None])[0]
print(dict(zip(model.pathologies, preds.tolist(), strict=True)))
