from pathlib import Path

import torch
import yaml
from ldm.ddpm import LatentDiffusion


def pick_config(checkpoint, weights):
    beside = Path(checkpoint).with_suffix(".yaml")
    if beside.exists():
        return beside
    is_sd2 = weights["cond_stage_model.weight"].shape[1] == 16
    return Path("configs", "v2-inference.yaml" if is_sd2 else "v1-inference.yaml")


def load_model(checkpoint):
    weights = torch.load(checkpoint, map_location="cpu")
    weights = weights.get("state_dict", weights)
    config = yaml.safe_load(pick_config(checkpoint, weights).read_text())
    model = LatentDiffusion(**config["model"]["params"])
    model.load_state_dict(weights, strict=False)
    return model.eval()
