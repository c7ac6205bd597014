"""The config.json of a folder that is judged against itself, with `--model-args` written in."""

import json
import os
from typing import Any, NamedTuple

from checkpoint_doctor.core.jsontext import TextError, decode_text, parse_json
from checkpoint_doctor.core.model import Model
from checkpoint_doctor.model.client import WorkerModel
from checkpoint_doctor.model.spec import Kind, ModelSpec

NAME = "config.json"


class Amendment(NamedTuple):
    before: bytes
    after: bytes
    fields: tuple[str, ...]


def is_own_config(spec: ModelSpec, folder: str) -> bool:
    both_here = os.path.isdir(spec.target) and os.path.isdir(folder)
    return spec.kind is Kind.PRETRAINED and both_here and os.path.samefile(spec.target, folder)


def amended_config(model: Model | None, folder: str) -> Amendment | None:
    if not isinstance(model, WorkerModel):
        return None
    if not (spec := model.spec).arguments or not is_own_config(spec, folder):
        return None
    with open(os.path.join(folder, NAME), "rb") as file:
        before = file.read()
    try:
        config, _ = parse_json(decode_text(before))
        # Options of the loader, such as a token, are not fields.
        fields = {row["path"][0] for row in model.ask("signature", spec=spec.as_request())["rows"]}
        changes = {name: value for name, value in spec.arguments.items() if name in fields}
        after = _merged(config, json.loads(json.dumps(changes)))
    except (TextError, TypeError):
        return None
    if "num_labels" in changes and len(after.get("id2label") or ()) != changes["num_labels"]:
        # transformers counts the labels' names, and makes some up where there are none.
        after = {name: item for name, item in after.items() if name not in ("id2label", "label2id")}
    changed = [name for name in changes if after[name] != config.get(name)]
    text = json.dumps(after, indent=2) + "\n"
    return Amendment(before, text.encode(), tuple(changed)) if changed else None


def _merged(config: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return config | {
        name: _merged(config[name], value)
        if isinstance(value, dict) and isinstance(config.get(name), dict)
        else value
        for name, value in changes.items()
    }
