"""Key paths: containers are joined with `/`, modules with `.`."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from checkpoint_doctor.core.name_table import Name, NameTable

MODULE_STATE = NameTable(
    Name(r"_extra_state$", "fc._extra_state", "torch.nn.Module.get_extra_state"),
    Name(r"_packed_params", "fc._packed_params.dtype", "torch.ao's quantized Linear"),
    Name(r"_all_weight_values", "rnn._all_weight_values.0.param", "torch.ao's quantized LSTM"),
)
_LAYER_NUMBER = re.compile(r"(?:(?<=[./_])|^)[0-9]{1,9}(?=[./]|$)")
_DIGITS = re.compile(r"[0-9]+")
_MOST_RUNS = 4


def join_key(path: str, name: str) -> str:
    return f"{path}/{name}" if path else name


def layer_path(name: str) -> str:
    """Return `a.b.` for `a.b.weight`."""
    return name[: name.rfind(".") + 1]


def leaf_name(name: str) -> str:
    return name.rpartition(".")[2]


def is_under(key: str, path: str) -> bool:
    return not path or key == path or key.startswith(f"{path}/")


def is_module_state(name: str) -> bool:
    """Tell whether a state dict entry belongs to a module although it is not a tensor."""
    return MODULE_STATE.has(name)


def matches(patterns: Iterable[str], *names: str) -> bool:
    """Tell whether a name equals a pattern, or fits it as a glob."""
    return any(
        name == pattern or fnmatchcase(name, pattern) for pattern in patterns for name in names
    )


def outline(key: str) -> str:
    """Keys that differ only in their numbers have the same outline."""
    return _DIGITS.sub("0", key)


def split_layer(key: str) -> tuple[str, int | None, str]:
    """Split a key around its first layer number."""
    found = _LAYER_NUMBER.search(key)
    if found is None or str(int(found[0])) != found[0]:
        return key, None, ""
    return key[: found.start()], int(found[0]), key[found.end() :]


def number_runs(numbers: Iterable[int]) -> list[str]:
    """Return `0..2` and `5` for 0, 1, 2, 5."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return [str(first) if first == last else f"{first}..{last}" for first, last in runs]


def number_ranges(numbers: Sequence[int]) -> str:
    """Write 0, 1, 2, 5 as `{0..2,5}`. Many runs are cut short."""
    parts = number_runs(numbers)
    text = ",".join(parts if len(parts) <= _MOST_RUNS else [*parts[:2], "...", parts[-1]])
    return text if len(numbers) == 1 else f"{{{text}}}"


def fold(keys: Sequence[str], kinds: Sequence[object] | None = None) -> list[tuple[str, list[int]]]:
    """Fold repeated layers into `layers.{0..31}.weight`; keys of unlike kinds stay apart.

    Returns each label with the positions of the keys that it stands for.
    """
    rows = [(key, [position]) for position, key in enumerate(keys)]
    # Each round folds one level of numbers, as in `layers.N.experts.M`.
    for _ in range(3):
        families: dict[object, tuple[str, str, list[int], list[int]]] = {}
        for label, positions in rows:
            head, number, tail = split_layer(label)
            kind = kinds[positions[0]] if kinds else None
            family = (head, tail, kind) if number is not None else positions[0]
            _, _, numbers, members = families.setdefault(family, (head, tail, [], []))
            numbers.extend([] if number is None else [number])
            members.extend(positions)
        folded = [
            (head + (number_ranges(numbers) if numbers else "") + tail, members)
            for head, tail, numbers, members in families.values()
        ]
        if len(folded) == len(rows):
            break
        rows = folded
    return rows


def module_of(key: str, *, fold_layers: bool = False) -> str:
    """Return the block that a key belongs to: up to its first layer number, else two levels."""
    head, number, tail = split_layer(key)
    if number is not None and tail:
        if fold_layers and head:
            return ".".join([f"{head}*", *tail.split(".")[1:-1][:1]])
        return f"{head}{number}"
    path, slash, name = key.rpartition("/")
    return path + slash + (".".join(name.split(".")[:-1][:2]) or name)
