"""The config.json of a folder that is judged against itself, with `--model-args` written in."""

import json
import os
from typing import Any

from checkpoint_doctor.bundles.model_files import CONFIG
from checkpoint_doctor.bundles.pretrained.models import settings_of
from checkpoint_doctor.bundles.pretrained.sizes import numbered_labels
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.model import Model
from checkpoint_doctor.model.client import WorkerModel
from checkpoint_doctor.model.spec import ModelSpec, SpecKind


def is_own_config(spec: ModelSpec, folder: str) -> bool:
    both_here = os.path.isdir(spec.target) and os.path.isdir(folder)
    return spec.kind is SpecKind.PRETRAINED and both_here and os.path.samefile(spec.target, folder)


def fields_to_set(model: Model, source: Checkpoint, folder: str) -> dict[str, object]:
    if not isinstance(model, WorkerModel) or source.bundle is None:
        return {}
    if not (spec := model.spec).arguments or not is_own_config(spec, folder):
        return {}
    config = settings_of(source.bundle.part(CONFIG))
    # Options of the loader, such as a token, are not fields.
    fields = {row["path"][0] for row in model.signature(spec)["rows"]}
    changes = {name: value for name, value in spec.arguments.items() if name in fields}
    try:
        after = _merged(config, json.loads(json.dumps(changes)))
    except TypeError:
        return {}
    count = changes.get("num_labels")
    if type(count) is int and len(after.get("id2label") or ()) != count:
        # transformers counts the labels' names.
        after |= numbered_labels(count)
    return {name: value for name, value in after.items() if config and value != config.get(name)}


def _merged(config: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return config | {
        name: _merged(config[name], value)
        if isinstance(value, dict) and isinstance(config.get(name), dict)
        else value
        for name, value in changes.items()
    }
