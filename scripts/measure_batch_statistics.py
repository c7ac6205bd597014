"""Measures what the witness of BatchNorm's statistics sees in published models.

It needs timm and scikit-image, and downloads two models.
"""

import timm
import torch
from skimage import data
from torch import nn

from checkpoint_doctor.probe.hooks.witnesses.batch_statistics import (
    least_training_magnitude,
    log_ratio,
    training_mean,
)

MODELS = ("resnet18.a1_in1k", "resnet50.a1_in1k")
PICTURES = "astronaut coffee chelsea rocket camera coins moon text page brick grass horse logo"
MEAN, DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
INPUTS = {
    "normalised": lambda x: (x - MEAN) / DEVIATION,
    "-1 to 1": lambda x: 2 * x - 1,
    "0 to 1": lambda x: x,
    "0 to 255": lambda x: 255 * x,
}


def picture(name):
    pixels = torch.tensor(getattr(data, name)()).float()
    pixels = pixels[..., :3].permute(2, 0, 1) if pixels.dim() == 3 else pixels.expand(3, -1, -1)
    return nn.functional.interpolate(
        pixels[None] / (255 if pixels.max() > 1 else 1), 224, mode="area"
    )


def ratios(model, given):
    found = []
    norms = (layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d))
    hooks = [
        n.register_forward_pre_hook(lambda n, x: found.append(log_ratio(n, x[0]))) for n in norms
    ]
    with torch.no_grad():
        model(given)
    for hook in hooks:
        hook.remove()
    return found


def row(label, runs):
    columns = [run[0] for run in runs], [max(run[1:]) for run in runs]
    print(label, *(f"{min(own):.1f} to {max(own):.1f}" for own in columns), sep=" | ")


if __name__ == "__main__":
    pictures = list(map(picture, PICTURES.split()))
    for name in MODELS:
        model = timm.create_model(name, pretrained=True).eval()
        print(f"{name}: training mean {training_mean(model.conv1, model.bn1):.2f}")
        print(f"least magnitude {least_training_magnitude(model.conv1, model.bn1):.2f}")
        for label, scaled in INPUTS.items():
            row(label, [ratios(model, scaled(own)) for own in pictures])
        first, second = model.layer1[0].conv2, model.layer1[1].conv2
        first.weight, second.weight = second.weight, first.weight
        row("two layers swapped", [ratios(model, INPUTS["normalised"](own)) for own in pictures])
