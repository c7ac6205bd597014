import argparse

import numpy as np
import torch
from PIL import Image

from .models import HOME, get_model, get_resizer


class LatexOCR:
    def __init__(self, args):
        checkpoint = HOME / args.checkpoint
        if not checkpoint.exists():
            raise SystemExit(f"Download the released checkpoints into {checkpoint.parent}")
        self.model, self.resizer = get_model(args.config).eval(), get_resizer().eval()
        self.model.load_state_dict(torch.load(checkpoint, map_location="cpu"))
        self.resizer.load_state_dict(torch.load(checkpoint.with_name("image_resizer.pth")))

    @torch.no_grad()
    def __call__(self, image):
        x = torch.tensor(np.array(image.convert("L")))[None, None] / 255
        width = 32 * (1 + int(self.resizer(x).argmax()))
        return self.model(torch.nn.functional.interpolate(x, (16, width)))[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("file")
    parser.add_argument("-c", "--config", default="settings/config.yaml")
    parser.add_argument("-m", "--checkpoint", default="checkpoints/weights.pth")
    args = parser.parse_args()
    logits = LatexOCR(args)(Image.open(args.file))
    print(f"RESULT {logits.amax(1).sum():.4f} {logits.std():.4f}")
