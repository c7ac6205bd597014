"""Which of a model folder's files from_pretrained opens, and which files go with it."""

from collections.abc import Callable
from dataclasses import replace

from checkpoint_doctor.bundles.side_files import side_file
from checkpoint_doctor.core.bundle import Role, settings_in
from checkpoint_doctor.core.errors import DoctorError, ReadError
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.jsontext import TextError
from checkpoint_doctor.core.source import ByteSource
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats.likeness import is_unread_format
from checkpoint_doctor.formats.naming import WEIGHT_SUFFIXES
from checkpoint_doctor.formats.shard_names import group_by_series, is_index

CONFIG = "config.json"
# The order in which from_pretrained looks.
_PREFERRED_NAMES = [
    f"{stem}{ending}"
    for stem in (
        "model.safetensors",
        "diffusion_pytorch_model.safetensors",
        "adapter_model.safetensors",
        "pytorch_model.bin",
        "diffusion_pytorch_model.bin",
        "adapter_model.bin",
    )
    for ending in ("", ".index.json")
]
_TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "tokenizer.model",
    "spiece.model",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "added_tokens.json",
    "special_tokens_map.json",
    "chat_template.jinja",
)
_COMPANIONS = {
    CONFIG: Role.CONFIG,
    "adapter_config.json": Role.CONFIG,
    **dict.fromkeys(_TOKENIZER_FILES, Role.TOKENIZER),
}


def companions(names: list[str]) -> dict[str, Role]:
    return {name: role for name, role in _COMPANIONS.items() if name in names}


def has_config(entry: str, names: list[str]) -> bool:
    """Tell whether from_pretrained would read a weight file together with a config."""
    config = "adapter_config.json" if entry.startswith("adapter_model") else CONFIG
    return entry in _PREFERRED_NAMES and config in names


def entry_points(names: list[str]) -> list[str]:
    """Return a folder's indexes, and its weight files that are not shards."""
    in_series = {name for members in group_by_series(names).values() for name in members}
    return [n for n in names if is_index(n) or (n.endswith(WEIGHT_SUFFIXES) and n not in in_series)]


def configured_entry(folder: Place, names: list[str]) -> str | None:
    """Return the file that the config's `transformers_weights` names. It outranks all others."""
    return _named_in(folder.child(CONFIG).open) if CONFIG in names else None


def _named_in(config: Callable[[], ByteSource]) -> str | None:
    try:
        settings = settings_in(config())
    except (TextError, ReadError):
        # Any program may have a file of this name.
        return None
    name = settings.get("transformers_weights")
    return None if name is None else str(name)


def chosen_entry(folder: Place, names: list[str]) -> str | None:
    """Return the index or weight file that stands for the folder, if one does."""
    configured = configured_entry(folder, names)
    if configured is not None:
        return configured
    if preferred := next((name for name in _PREFERRED_NAMES if name in names), None):
        return preferred
    entries = entry_points(names)
    indexes = [name for name in entries if is_index(name)]
    if not indexes and len(group_by_series(names)) == 1:
        return None
    return (indexes or entries)[0] if len(indexes or entries) == 1 else None


def require_same_entry(source: Checkpoint, entry: str) -> None:
    """Refuse to give a folder's weights another name than the one that its config states."""
    for part in source.bundle.parts if source.bundle else ():
        named = _named_in(part.source) if part.name == CONFIG else None
        if named not in (None, entry):
            raise DoctorError(
                f"{source.path}: `transformers_weights` in {CONFIG} names {named}, but the weights "
                f"would become {entry}. Nothing was written. Give {named} itself as the input, or "
                "remove that entry."
            )


def noting_the_others(checkpoint: Checkpoint, folder: Place, chosen: str) -> Checkpoint:
    names = [name for name in folder.names() if not side_file(name)]
    shards = [name for members in group_by_series(names).values() for name in members]
    read = {chosen, *(checkpoint.folder.shards if checkpoint.folder else ())}
    unread = [n for n in names if is_unread_format(n) and not n.endswith(WEIGHT_SUFFIXES)]
    others = [name for name in (*entry_points(names), *shards, *unread) if name not in read]
    if not others:
        return checkpoint
    why = f", as {CONFIG} asks" if chosen == configured_entry(folder, names) else ""
    note = f"{chosen} was read{why}, but not {list_text(others)} in the same folder."
    return replace(checkpoint, notes=[*checkpoint.notes, note])
