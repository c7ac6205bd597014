"""Writes a recipe as TOML."""

import json
from collections.abc import Iterator, Mapping

from checkpoint_doctor.repair.recipes.formulas import formula_text
from checkpoint_doctor.repair.recipes.recipe import (
    CONTIGUOUS,
    GRADES,
    VERSION,
    WITH_FORMULA,
    Block,
    Entry,
    Recipe,
    Verb,
)

_HEADING = "# Apply this with: ckpt-doctor fix --in CHECKPOINT --out OUTPUT --recipe THIS_FILE"
_NEEDS_MODEL = "# It needs --model as well, since fresh() takes untrained values from the model."


def recipe_text(recipe: Recipe) -> str:
    settings = {
        "version": VERSION,
        "plain": recipe.plain or None,
        "max-shard-size": recipe.shard_bytes and str(recipe.shard_bytes),
        "leave": recipe.leave or None,
    }
    lines = [_HEADING, *[_NEEDS_MODEL] * bool(recipe.needing_model), *_settings(settings)]
    for block in recipe.blocks:
        lines += _block_lines(block)
    return "\n".join(lines) + "\n"


def _toml(value: object) -> str:
    # TOML spells strings, numbers and lists as JSON does, but for one control character.
    text = json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return text.encode(errors="replace").decode()


def _settings(settings: Mapping[str, object]) -> list[str]:
    return [f"{name} = {_toml(value)}" for name, value in settings.items() if value is not None]


def _block_lines(block: Block) -> Iterator[str]:
    yield "\n[[change]]"
    yield from _settings(
        {
            "does": block.does or None,
            "grade": next(name for name, cost in GRADES.items() if cost >= block.cost),
            "same-round": block.same_round or None,
            "beside": block.beside,
            "partial": block.partial or None,
            "extract-from": block.extract_from,
            "keep-classes": block.keep_classes or None,
            "convert": block.convert,
            "retag": block.retag,
        }
    )
    if drops := [_toml(entry.key) for entry in block.entries if entry.verb is Verb.DROP]:
        listed = ["drop = [", *(f"    {key}," for key in drops), "]"]
        yield from listed if drops[1:] else [f"drop = [{drops[0]}]"]
    for verb in dict.fromkeys(entry.verb for entry in block.entries if entry.verb is not Verb.DROP):
        yield f"\n[change.{verb}]"
        yield from (_entry_line(entry) for entry in block.entries if entry.verb is verb)
    if block.configs:
        yield "\n[change.configure]"
        for file, fields in block.configs:
            quoted = _toml(fields) if "'" in fields else f"'{fields}'"
            yield f"{_toml(file)} = {quoted}"
    if block.metadata:
        yield "\n[change.metadata]"
        for name, text in block.metadata:
            yield f"{_toml(name)} = {_toml(False if text is None else text)}"


def _entry_line(entry: Entry) -> str:
    value = formula_text(entry.value) if entry.verb in WITH_FORMULA else entry.value
    return f"{_toml(entry.key)} = {_toml(CONTIGUOUS if value is None else value)}"
