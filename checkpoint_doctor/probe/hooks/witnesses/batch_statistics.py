"""BatchNorm remembers its training data, and so shows inputs or activations of another scale.

docs/silent-faults.md has the measurements behind the limits.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from ..first_calls import FirstCall, FirstCalls
from ..samples import plainly
from ..watch import Watch
from .interface import testify
from .pictures import is_a_picture

# Each is the log2 of a mean square about the running mean, over the running variance.
_MOST_FOR_AN_INPUT, _MOST_FOR_A_LAYER, _LEAST_FOR_RAW_PIXELS = 7.0, 5.0, -1.5
# The mean or the magnitude of the training inputs, as the first layer's statistics give it.
_MOST_IF_CENTRED, _LEAST_IF_BYTES = 0.3, 10.0
# Trained on dark pictures within 0 to 1, a model finds one that is so much brighter too strong.
_LEAST_SHIFT = 0.2
_MOST_VALUES = 1 << 22


class _First:
    """The model that is running, with its first layer if that is a convolution of a picture."""

    model: str | None = None
    convolution: nn.Module | None = None
    range = (0.0, 0.0)
    mean = 0.0
    is_a_picture = False
    norms = 0


def log_ratio(layer: Any, given: torch.Tensor) -> float:
    values = given.detach()[: max(_MOST_VALUES // max(given[0].numel(), 1), 1)].float()
    values = values.transpose(0, 1).flatten(1) - layer.running_mean.float()[:, None]
    ratios = values.square().mean(1) / (layer.running_var.float() + layer.eps)
    return math.log2(max(float(ratios.median()), 1e-30))


def training_mean(convolution: Any, norm: Any) -> float:
    """A convolution's mean output is its summed weights times its mean input. Solve for that."""
    sums = convolution.weight.detach().float().flatten(2).sum(2).cpu()
    means = norm.running_mean.float().cpu()
    if convolution.bias is not None:
        means = means - convolution.bias.detach().float().cpu()
    return float(torch.linalg.lstsq(sums, means[:, None]).solution.mean())


def least_training_magnitude(convolution: Any, norm: Any) -> float:
    """No output is larger than the summed magnitudes of the weights times the largest input."""
    sums = convolution.weight.detach().float().abs().flatten(1).sum(1)
    return float((norm.running_var.float().sqrt() / sums).nanmedian())


def _called(watch: Watch, call: FirstCall) -> None:
    first, layer = watch.part(_First), call.layer
    given = call.arguments[0] if call.arguments else None
    if call.path is None or type(given) is not torch.Tensor or not given.numel():
        return
    with plainly():
        if first.model != call.token and any(p is not None for p in layer._parameters.values()):
            first.model, first.norms, first.is_a_picture = call.token, 0, is_a_picture(given)
            first.convolution = None
            if type(layer) is nn.Conv2d and layer.groups == 1:
                first.convolution = layer if layer.out_channels >= 2 * layer.in_channels else None
            first.mean = float(given.detach().float().mean())
            first.range = float(given.detach().min()), float(given.detach().max())
        elif not isinstance(layer, _BatchNorm) and any(
            p is not None for p in layer._parameters.values()
        ):
            first.convolution = None
        if isinstance(layer, _BatchNorm) and first.model == call.token and first.is_a_picture:
            _judge(watch, call, first, given)
            first.convolution, first.norms = None, first.norms + 1


def _judge(watch: Watch, call: FirstCall, first: _First, given: torch.Tensor) -> None:
    layer: Any = call.layer
    # Statistics that are still as initialised remember nothing.
    if layer.training or layer.running_var is None or not layer.running_mean.any():
        return
    ratio, (least, most) = log_ratio(layer, given), first.range
    mean = training_mean(first.convolution, layer) if first.convolution is not None else None
    is_far = ratio > (_MOST_FOR_A_LAYER if first.norms else _MOST_FOR_AN_INPUT)
    if mean is not None and least >= 0 and most <= 1:
        is_shifted = abs(mean) < _MOST_IF_CENTRED and first.mean - mean > _LEAST_SHIFT
        is_far |= is_shifted and ratio < _LEAST_FOR_RAW_PIXELS
    if mean is not None and max(most, -least) < 3:
        is_far |= max(mean, least_training_magnitude(first.convolution, layer)) > _LEAST_IF_BYTES
    if is_far:
        testify(
            watch,
            "far-from-training",
            call.path,
            call.called_at,
            layer=call.name,
            is_first=not first.norms,
            log2_ratio=round(ratio, 1),
            input_range=(round(least, 3), round(most, 3)),
            training_mean=None if mean is None else round(mean, 2),
        )


def into_torch(watch: Watch, _: object) -> None:
    watch.part(FirstCalls).listeners.append(_called)
