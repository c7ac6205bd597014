"""Picks the maker for what `--model` names."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from typing import Any

from ..session import Session
from ..source.importing import ImportedSource
from .code import CodeMaker
from .diffusers import DiffusersMaker
from .interface import Maker
from .transformers import TransformersMaker


def maker_for(session: Session, spec: dict[str, Any]) -> Maker:
    """Code is imported once, wherever tensors are being placed at that time."""
    key = spec["target"], spec["attribute"]
    if key not in session.makers:
        if spec["kind"] == "pretrained":
            config = _config_in(spec["target"])
            is_diffusers = "_class_name" in config and "model_type" not in config
            session.makers[key] = (
                DiffusersMaker(config) if is_diffusers else TransformersMaker(spec)
            )
        else:
            if spec["target"] not in session.sources:
                session.sources[spec["target"]] = ImportedSource(spec)
            session.makers[key] = CodeMaker(session.sources[spec["target"]], spec)
    maker: Maker = session.makers[key]
    return maker


def _config_in(folder: str) -> dict[str, Any]:
    # transformers says what is wrong with a config that cannot be read.
    with (
        suppress(OSError, ValueError, TypeError),
        open(os.path.join(folder, "config.json"), "rb") as file,
    ):
        return dict(json.load(file))
    return {}
