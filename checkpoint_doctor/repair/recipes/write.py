"""Writes a recipe as TOML."""

import json
from typing import Any

import tomli_w

from checkpoint_doctor.core.steps import Action
from checkpoint_doctor.repair.recipes.formulas import formula_text
from checkpoint_doctor.repair.recipes.key_patterns import escaped
from checkpoint_doctor.repair.recipes.recipe import (
    CONTIGUOUS,
    GRADES,
    VERSION,
    Block,
    Entry,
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
    extraction = next((dict(e.arguments) for e in block.entries if e.action is Action.EXTRACT), {})
    place = extraction.get("place")
    settings = {
        "does": block.does or None,
        "grade": next(name for name, cost in GRADES.items() if cost >= block.cost),
        "same-round": block.same_round or None,
        "beside": block.beside and escaped(block.beside),
        "partial": block.partial or None,
        "extract-from": place and escaped(place),
        "keep-classes": extraction.get("plain") is False or None,
        "convert": block.convert,
    }
    table = _given(settings)
    for entry in block.entries:
        if entry.action is Action.DROP:
            table.setdefault(entry.table, []).append(entry.key)
        else:
            table.setdefault(entry.table, {})[entry.key] = _value(entry)
    for step in block.keyless_steps:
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


def _value(entry: Entry) -> object:
    if entry.formulas:
        return formula_text(entry.formulas[0])
    if entry.action is Action.LAY_OUT:
        return entry.argument("stride") or CONTIGUOUS
    return entry.argument("dtype") if entry.action is Action.CAST else entry.targets[0]
