"""A default input for a transformers model, made from its config."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn

from .inputs import MASK, Inputs, keywords_of, mask_keyword

_BATCH = 2


def usual_inputs(model: Any, other: nn.Module) -> list[dict[str, Any]]:
    """Describe a small batch, with a mask if both models take one. It has no padding yet."""
    config: Any = getattr(model, "config", None)
    if not hasattr(model, "main_input_name") or config is None:
        return []
    text, vision = (getattr(config, part, config) for part in ("text_config", "vision_config"))
    takes, names = keywords_of(model) or (), [model.main_input_name]
    if hasattr(config, "vision_config") and "return_loss" in takes:
        names += ["input_ids", "pixel_values"]
    if "input_ids" in names and mask_keyword(model) and mask_keyword(other):
        names.append(MASK)
    if getattr(config, "is_encoder_decoder", False) and "decoder_input_ids" in takes:
        names.append("decoder_input_ids")
    timm_size = (getattr(config, "pretrained_cfg", None) or {}).get("input_size", ())
    side = getattr(vision, "image_size", None) or timm_size[1:] or 64
    sides = (side, side) if isinstance(side, int) else tuple(side)
    length = min(12, getattr(text, "max_position_embeddings", 12))
    frames = 2 * getattr(config, "max_source_positions", 32)
    shapes = {
        "input_ids": (length,),
        MASK: (length,),
        "decoder_input_ids": (length - 1,),
        "pixel_values": (getattr(vision, "num_channels", 3), *sides),
        "input_values": (4000,),
        "input_features": (getattr(config, "num_mel_bins", 80), frames),
    }
    specs = []
    for name in dict.fromkeys(names) if model.main_input_name in shapes else ():
        words = getattr(text, "vocab_size", 2) if name.endswith("ids") else None
        dtype, shape = "int64" if words or name == MASK else "float32", (_BATCH, *shapes[name])
        label = f"{name}={dtype}[{','.join(map(str, shape))}]" + (f"<{words}" if words else "")
        spec = {"kind": "ones" if name == MASK else "random", "name": name, "label": label}
        specs.append({**spec, "dtype": dtype, "shape": shape, "below": words})
    return specs


def padded(inputs: Inputs, model: Any, *, may_lead: bool) -> Inputs:
    """Make the last sequence half as long. A decoder's padding only matters if it comes first."""
    given, config = dict(inputs), model.config
    ids, mask = given["input_ids"].clone(), torch.ones_like(given[MASK])
    is_causal = any(getattr(layer, "is_causal", False) is True for layer in model.modules())
    half = ids.shape[1] // 2
    if may_lead and is_causal and "decoder_input_ids" not in given:
        mask[-1, :half] = 0
    else:
        mask[-1, half + 1 :] = 0
    token = getattr(getattr(config, "text_config", config), "pad_token_id", None)
    if isinstance(token, int) and 0 <= token < getattr(config, "vocab_size", 0):
        ids[mask == 0] = token
    return list({**given, "input_ids": ids, MASK: mask}.items())
