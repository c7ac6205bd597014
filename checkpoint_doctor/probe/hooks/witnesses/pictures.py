"""Tells a picture from the zeros and noise that programs use to warm up, time or export a model."""

from __future__ import annotations

import torch

_LEAST_SIDE, _MOST_SIDE, _MOST_SAMPLES = 8, 256, 4
# Neighbouring pixels of noise have a correlation near 0, and those of a photograph near 1.
_LEAST_CORRELATION = 0.3


def is_a_picture(value: object) -> bool:
    if type(value) is not torch.Tensor or value.dim() < 4 or value.shape[-1] < _LEAST_SIDE:
        return False
    pixels = value.detach()[:_MOST_SAMPLES, ..., :_MOST_SIDE, :_MOST_SIDE].float().flatten(2, -2)
    pixels = pixels - pixels.mean((-1, -2), keepdim=True)
    together = (pixels[..., 1:] * pixels[..., :-1]).mean()
    return bool(together > _LEAST_CORRELATION * pixels.square().mean() + 1e-12)
