"""What a Hugging Face folder says besides its weights: an input, a tokenizer, labels.

Stored references depend on the text and on the names of the settings.
"""

from __future__ import annotations

import glob
import hashlib
import importlib
import json
import os
import re
from typing import Any

import torch

from ..failures import Refusal, brief
from .inputs import MASK, Inputs, make_inputs
from .usual_input import usual_inputs

_TEXT = (
    "On 14 March the old ferry left Tromsø at 6:45, carrying 230 sheep, two NURSES and a piano. "
    "Nobody aboard knew why it wasn't stopping!\n\n\"Is the café still open?\" asked the captain's "
    "daughter, who had counted every wave since breakfast: x = f(y) + 0.5;  東京."
)
_TOKENIZER_FILES = ("tokenizer*.json", "vocab.*", "*.model")
# They say what is done to the values before and after the model.
_SETTING_FILES = ("preprocessor_config.json", "sentence_bert_config.json", "*_Pooling/config.json")
_ONLY_NAMES_CODE = re.compile(r"^_|_type$|_class$|version")


def read_folder(model: Any, folder: str, *, trusted: bool) -> tuple[Inputs, dict[str, Any]]:
    """Return the usual input, and the settings by what they belong to."""
    inputs = dict(make_inputs(usual_inputs(model, model), 0))
    settings = _settings(model.config, folder)
    if any(glob.glob(os.path.join(glob.escape(folder), name)) for name in _TOKENIZER_FILES):
        ids, settings["tokenizer"] = _tokenized(folder, trusted)
        if ids and "input_ids" in inputs:
            text = getattr(model.config, "text_config", model.config)
            # RoBERTa's positions start at 2.
            most = max((getattr(text, "max_position_embeddings", 0) or 0) - 2, 0) or None
            inputs = {name: value[:1] for name, value in inputs.items()}
            inputs["input_ids"] = torch.tensor([ids[:most]])
            if MASK in inputs:
                inputs[MASK] = torch.ones_like(inputs["input_ids"])
    shown = {
        owner: {name: _short(value) for name, value in fields.items()}
        for owner, fields in settings.items()
    }
    return list(inputs.items()), shown


def _settings(config: Any, folder: str) -> dict[str, dict[str, Any]]:
    labels = getattr(config, "id2label", None) or {}
    found = {"labels": {"id2label": [labels[number] for number in sorted(labels)]}}
    if timm := getattr(config, "pretrained_cfg", None):
        names = ("mean", "std", "input_size", "interpolation", "crop_pct")
        found["pretrained_cfg"] = {name: timm.get(name) for name in names}
    if steps := _json_in(folder, "modules.json"):
        found["modules.json"] = {"steps": [step["type"].rpartition(".")[2] for step in steps]}
    for pattern in _SETTING_FILES:
        for path in sorted(glob.glob(os.path.join(glob.escape(folder), pattern))):
            name = os.path.relpath(path, folder).replace(os.sep, "/")
            fields = _json_in(folder, name).items()
            found[name] = {key: value for key, value in fields if not _ONLY_NAMES_CODE.search(key)}
    return found


def _json_in(folder: str, name: str) -> Any:
    try:
        with open(os.path.join(folder, name), "rb") as file:
            return json.load(file)
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise Refusal(f"its {name} cannot be read: {brief(error, 200)}. Restore it.") from error


def _tokenized(folder: str, trusted: bool) -> tuple[list[int], dict[str, Any]]:
    library = importlib.import_module("transformers")
    try:
        tokenizer = library.AutoTokenizer.from_pretrained(folder, trust_remote_code=trusted)
        ids = list(tokenizer(_TEXT)["input_ids"])
    except Exception as error:
        raise Refusal(
            f"its tokenizer does not work: {type(error).__name__}: {brief(error, 300)} Restore its "
            "files, or install what it needs."
        ) from error
    special = {f"{n}_token": getattr(tokenizer, f"{n}_token_id") for n in ("bos", "eos", "pad")}
    return ids, {
        "vocabulary": sorted(tokenizer.get_vocab().items()),
        "ids of a sample text": ids,
        "chat_template": getattr(tokenizer, "chat_template", None),
        **special,
    }


def _short(value: Any) -> str:
    text = json.dumps(value, sort_keys=True, default=str)
    return text if len(text) <= 120 else f"sha256 {hashlib.sha256(text.encode()).hexdigest()[:16]}"
