"""Writes a recipe as TOML."""

import json
from typing import Any

import tomli_w

from checkpoint_doctor.core.steps import Action
from checkpoint_doctor.repair.recipes.formulas import formula_text
from checkpoint_doctor.repair.recipes.recipe import (
    CONTIGUOUS,
    GRADES,
    VERSION,
    WITH_FORMULA,
    Block,
    Recipe,
)

_HEADING = "# Apply this with: ckpt-doctor fix --in CHECKPOINT --out OUTPUT --recipe THIS_FILE"
_NEEDS_MODEL = "# It needs --model as well, since fresh() takes untrained values from the model."


def recipe_text(recipe: Recipe) -> str:
    heading = f"{_HEADING}\n{_NEEDS_MODEL}\n" if recipe.needing_model else f"{_HEADING}\n"
    settings = {
        "version": VERSION,
        "plain": recipe.plain or None,
        "max-shard-size": recipe.shard_bytes and str(recipe.shard_bytes),
        "leave": recipe.leave or None,
    }
    # Given the whole list, tomli-w would put short changes inline, where they are hard to edit.
    changes = (tomli_w.dumps({"change": _table(block)}) for block in recipe.blocks)
    headed = (text.replace("[change]", "\n[[change]]", 1) for text in changes)
    return heading + tomli_w.dumps(_given(settings)) + "".join(headed)


def _given(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _table(block: Block) -> dict[str, Any]:
    settings = {
        "does": block.does or None,
        "grade": next(name for name, cost in GRADES.items() if cost >= block.cost),
        "same-round": block.same_round or None,
        "beside": block.beside,
        "partial": block.partial or None,
        "extract-from": block.extract_from,
        "keep-classes": block.keep_classes or None,
        "convert": block.convert,
    }
    table = _given(settings)
    for entry in block.entries:
        if entry.action is Action.DROP:
            table.setdefault(entry.table, []).append(entry.key)
        else:
            value = formula_text(entry.value) if entry.action in WITH_FORMULA else entry.value
            entries = table.setdefault(entry.table, {})
            entries[entry.key] = CONTIGUOUS if value is None else value
    for step in block.steps:
        if step.action is Action.RETAG:
            table["retag"] = step.argument("device")
        elif step.action is Action.SET_METADATA:
            metadata = {name: False if text is None else text for name, text in step.arguments}
            table.setdefault("metadata", {}).update(metadata)
        else:
            configs, file = table.setdefault("configure", {}), step.argument("file")
            fields = json.loads(configs.get(file, "{}")) | json.loads(step.argument("fields"))
            configs[file] = json.dumps(fields)
    return table
