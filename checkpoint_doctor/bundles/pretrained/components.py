"""The components in the index of a diffusers pipeline or a sentence-transformers model."""

from typing import NamedTuple

from checkpoint_doctor.core.bundle import json_in, settings_in
from checkpoint_doctor.core.source import ByteSource

PIPELINE_INDEX = "model_index.json"
MODULES_INDEX = "modules.json"
INDEXES = (PIPELINE_INDEX, MODULES_INDEX)
# By the class of a sentence-transformers module. Normalize saves nothing, not even its folder.
_HAVE_WEIGHTS = ("Transformer", "Dense", "LayerNorm", "WeightedLayerPooling", "StaticEmbedding")
_HAVE_A_CONFIG = ("Pooling", "Dense", "LayerNorm", "WeightedLayerPooling")


class Component(NamedTuple):
    # Empty for the folder itself.
    folder: str
    kind: str
    is_optional: bool = False
    config: str | None = None
    # None where it has weights exactly if it has a config.json.
    has_weights: bool | None = None


def components_in(index: str, source: ByteSource) -> list[Component]:
    """Return none for another program's file of this name. Raises TextError if it is broken."""
    if index == PIPELINE_INDEX:
        settings = settings_in(source)
        is_pipeline = "_class_name" in settings or "_diffusers_version" in settings
        named = (
            (name, entry[1])
            for name, entry in (settings.items() if is_pipeline else ())
            if isinstance(entry, list) and list(map(type, entry)) == [str, str]
        )
        return [
            Component(name, kind, config="scheduler_config.json" if "Scheduler" in kind else None)
            for name, kind in named
            if not name.startswith("_")
        ]
    modules = json_in(source)
    return [
        _module(module["path"], module["type"])
        for module in (modules if isinstance(modules, list) else ())
        if isinstance(module, dict)
        if isinstance(module.get("path"), str) and isinstance(module.get("type"), str)
    ]


def _module(path: str, kind: str) -> Component:
    folder, name = path.strip("/").removeprefix("./"), kind.rpartition(".")[2]
    known = name if kind.startswith("sentence_transformers.") else ""
    return Component(
        "" if folder == "." else folder,
        name,
        is_optional=known not in (*_HAVE_WEIGHTS, *_HAVE_A_CONFIG),
        config="config.json" if known in _HAVE_A_CONFIG else None,
        has_weights=known in _HAVE_WEIGHTS,
    )
