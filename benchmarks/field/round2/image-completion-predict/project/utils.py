import numpy as np
import torch
from PIL import Image


def read_image(path):
    return torch.tensor(np.array(Image.open(path).convert("RGB"))).movedim(2, 0) / 255


def punch(images, mpv, top, left, size):
    mask = torch.zeros_like(images[:, :1])
    mask[..., top : top + size, left : left + size] = 1
    return torch.cat([images.lerp(torch.tensor(mpv).view(3, 1, 1), mask), mask], 1), mask
