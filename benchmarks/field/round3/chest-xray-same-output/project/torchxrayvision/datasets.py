from pathlib import Path

import numpy as np
from PIL import Image

default_pathologies = ["Atelectasis", "Consolidation", "Edema", "Effusion"]


def normalize(img, maxval):
    """Bring pixel values to about -1024 to 1024."""
    return (img.astype(np.float32) / maxval - 0.5) * 2048


class XRayDataset:
    def __init__(self, imgpath):
        self.files = sorted(Path(imgpath).glob("*.png"))
        self.labels = np.loadtxt(Path(imgpath, "labels.csv"), np.float32, delimiter=",")

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        img = normalize(np.array(Image.open(self.files[index])), 255)
        return {"img": img[None], "lab": self.labels[index]}
