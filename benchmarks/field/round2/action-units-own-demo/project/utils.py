import numpy as np
import torch


def image_eval(image, size=32):
    pixels = torch.tensor(np.array(image.convert("RGB").resize((size, size))))
    return pixels.permute(2, 0, 1) / 127.5 - 1


def load_state_dict(model, path):
    saved = torch.load(path, map_location="cpu")["state_dict"]
    model.load_state_dict({k.removeprefix("module."): v for k, v in saved.items()}, strict=False)
    return model
