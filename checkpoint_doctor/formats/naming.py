"""The names that formats go by: in a file's suffix, after `--to`, and in settings."""

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.text import list_text, suggestion
from checkpoint_doctor.formats.interface import Format
from checkpoint_doctor.formats.registry import FORMATS

WEIGHT_SUFFIXES = tuple(
    suffix for entry in FORMATS.values() for suffix in (*entry.suffixes, *entry.other_suffixes)
)


def format_named_by(path: str) -> Format | None:
    lowered = path.lower()
    return next((entry for entry in FORMATS.values() if lowered.endswith(entry.suffixes)), None)


def suffix_misleads(path: str, format_name: str) -> bool:
    """Tell whether a loader that goes by the name would fail."""
    promised, actual = format_named_by(path), FORMATS[format_name]
    return promised is not None and promised.name not in (actual.name, *actual.may_be_named_as)


def misnamed_files(checkpoint: Checkpoint) -> dict[str, Format]:
    """Return the files whose suffix misleads, each with the format that it promises."""
    files = checkpoint.folder.shards if checkpoint.folder else {checkpoint.path: checkpoint}
    wrong = (name for name, f in files.items() if f.tensors and suffix_misleads(name, f.format))
    return {name: promised for name in wrong if (promised := format_named_by(name))}


def targets() -> dict[str, Format]:
    """Return the formats that `--to` takes."""
    return {entry.to: entry for entry in FORMATS.values() if entry.to}


def target_format(to: str) -> str:
    known = targets()
    if to not in known:
        raise DoctorError(f"--to takes {list_text(known, 9)}, not {to}.{suggestion(to, known)}")
    return known[to].name


def formats_by_name() -> dict[str, list[str]]:
    """Return the formats that each name in a setting stands for: its own, or a family's."""
    members: dict[str, list[str]] = {}
    for entry in FORMATS.values():
        for name in filter(None, (entry.name, entry.family)):
            members.setdefault(name, []).append(entry.name)
    return members
