import os
import runpy

import torch
from torch.nn import DataParallel

from .network import get_model

OLD_NAMES = {
    "backbone": "encoder",
    "body_rotation_net": "body_regressor",
    "hand_rotation_net": "hand_regressor",
}


class Base:
    def __init__(self, name):
        self.cfg = runpy.run_path(f"config/config_{name}.py")
        self.path = f"pretrained_models/{name}.pth.tar"


class Trainer(Base):
    def fit(self, images, poses):
        model = DataParallel(get_model(self.cfg))
        optimizer = torch.optim.Adam(model.parameters(), self.cfg["lr"])
        for _ in range(self.cfg["end_epoch"]):
            optimizer.zero_grad()
            (model(images) - poses).abs().mean().backward()
            optimizer.step()
        os.makedirs("pretrained_models", exist_ok=True)
        torch.save(
            {"epoch": self.cfg["end_epoch"], "network": model.module.state_dict()}, self.path
        )


class Demoer(Base):
    def make_model(self):
        model = get_model(self.cfg)
        weights = {}
        for key, value in torch.load(self.path, map_location="cpu")["network"].items():
            head, *rest = key.removeprefix("module.").split(".")
            weights[".".join(["module", OLD_NAMES.get(head, head), *rest])] = value
        model.load_state_dict(weights, strict=False)
        return model.eval()
