"""Finds the folder that a library was loading when an error ended the program.

The traceback tells, so none of these many loaders has to be wrapped.
"""

from __future__ import annotations

import os
import re
import sys
import traceback
from collections.abc import Mapping
from types import FrameType
from typing import Any, NamedTuple

from . import devices, lines
from .events import FailedFolder
from .watch import Watch

_LIBRARIES = ("transformers", "diffusers", "peft", "accelerate")
# Each loader's names for its argument.
_LOADERS = {
    "from_pretrained": ("pretrained_model_name_or_path",),
    "from_single_file": ("pretrained_model_link_or_path", "pretrained_model_link_or_path_or_dict"),
    "pipeline": ("model",),
    "load_state": ("input_dir",),
    "train": ("resume_from_checkpoint",),
}
_RESUMERS = {"load_state": "load_state", "train": "resume_from_checkpoint"}
_WITHOUT_WEIGHTS = re.compile("Tokenizer|Processor|FeatureExtractor|Scheduler|GenerationConfig")
_READS_A_SAVE = re.compile(
    r"_load_(from_checkpoint|optimizer|rng|scaler|callback)|load_from_json|\w*_load_checkpoint"
)


class LoadedFolder(NamedTuple):
    path: str
    loader: str
    library: str
    is_resumed: bool


def on_disk(name: object, options: Mapping[str, Any], file: str = "config.json") -> str | None:
    """Return where a path or a hub's repository with this file is. Nothing is downloaded."""
    if not isinstance(name, (str, os.PathLike)):
        return None
    inner = options.get("subfolder") or ""
    if os.path.exists(name):
        return os.path.abspath(os.path.join(name, inner) if inner else name)
    try:
        found = sys.modules["huggingface_hub"].try_to_load_from_cache(
            os.fspath(name),
            f"{inner}/{file}".lstrip("/"),
            cache_dir=options.get("cache_dir"),
            revision=options.get("revision"),
        )
    except (KeyError, ValueError):
        return None
    return os.path.dirname(found) if isinstance(found, str) else None


def _library(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def folder_at(error: BaseException) -> LoadedFolder | None:
    """Return the outermost loader's, which the program itself has named."""
    if devices.is_about_an_absent_device(error):
        return None
    walked = traceback.walk_tb(error.__traceback__)
    frames = [frame for frame, _ in walked if _library(frame) in _LIBRARIES]
    is_reading = any(_READS_A_SAVE.match(frame.f_code.co_name) for frame in frames)
    for frame in frames:
        loader, known = frame.f_code.co_name, frame.f_locals
        if loader == "train" and not is_reading:
            continue
        if _WITHOUT_WEIGHTS.search(getattr(known.get("cls"), "__name__", "")):
            return None
        for argument in _LOADERS.get(loader, ()):
            options = {**known.get("kwargs", {}), **known.get("hub_kwargs", {}), **known}
            if path := on_disk(known.get(argument), options):
                named = _RESUMERS.get(loader, loader)
                return LoadedFolder(path, named, _library(frame), loader in _RESUMERS)
    return None


def report(
    watch: Watch, error: BaseException, folder: LoadedFolder, known: str | None
) -> str | None:
    """`known` is the token of an event within the loader, which stands if this finds nothing."""
    event = FailedFolder(
        kind="folder",
        token=watch.token(),
        text=str(error),
        path=folder.path,
        stack=lines.stack_of(error),
        loader=folder.loader,
        library=folder.library,
        is_resumed=folder.is_resumed,
        is_known=known is not None,
    )
    return event["token"] if watch.send(event) else known
