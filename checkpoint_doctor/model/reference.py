"""The file of `--reference`: JSON, with one line for each tensor or layer."""

import json
import struct
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.jsontext import decode_text, parse_json
from checkpoint_doctor.core.records import ForwardRecord, record_from
from checkpoint_doctor.files.side_output import SideOutput
from checkpoint_doctor.matching.records import TOLERANCES

VERSION = 1
_MARK = "reference_version"
# Lines of source are left out: they move, and a finding names today's.
_KEPT_OF_A_CALL = ("name", "kind", "given", "result")


class Reference(NamedTuple):
    # What `--input` said. Only shown, never run.
    input: tuple[str, ...]
    tolerances: dict[str, float]
    # In the model's own dtype and, if that has 16 bits, in float32 too.
    runs: tuple[ForwardRecord, ...]


def reference_output(path: str) -> SideOutput:
    return SideOutput.checked("--reference", path, "a reference", f'{{"{_MARK}"'.encode())


def write_reference(path: str, labels: Sequence[str], records: Sequence[ForwardRecord]) -> None:
    runs = [
        record.data
        | {"calls": [{n: call[n] for n in _KEPT_OF_A_CALL} for call in record.data["calls"]]}
        for record in records
    ]
    document = {
        _MARK: VERSION,
        "input": list(labels),
        "tolerances": {record.dtype: TOLERANCES[record.dtype] for record in records},
        "checksum": _checksum(runs),
        "runs": runs,
    }
    reference_output(path).write(f"{_lines(document, 4)}\n".encode())


def _lines(value: Any, depth: int, indent: str = "") -> str:
    if not (depth and value and isinstance(value, dict | list)):
        return json.dumps(value)
    is_dict, inner = isinstance(value, dict), indent + " "
    items = (
        [(f"{json.dumps(n)}: ", value[n]) for n in value] if is_dict else [("", v) for v in value]
    )
    body = ",\n".join(f"{inner}{name}{_lines(item, depth - 1, inner)}" for name, item in items)
    return f"{{\n{body}\n{indent}}}" if is_dict else f"[\n{body}\n{indent}]"


def _checksum(runs: object) -> str:
    return f"{zlib.crc32(json.dumps(runs).encode()):08x}"


def read_reference(path: str) -> Reference:
    def refusal(problem: str) -> DoctorError:
        return DoctorError(f"--reference {path} {problem}")

    try:
        with open(path, "rb") as file:
            head = file.read(64)
            is_ours = _MARK in decode_text(head, "replace")
            data = head + file.read(limits.HEADER_BYTES) if is_ours else b""
    except FileNotFoundError as error:
        raise refusal(
            "does not exist. Record it with --update-reference, and commit it."
        ) from error
    except OSError as error:
        raise refusal(f"cannot be read: {error.strerror}. Check the path.") from error
    if head.startswith(b"version https://git-lfs"):
        raise refusal("is a Git LFS pointer. Fetch the file with `git lfs pull`.")
    if not is_ours:
        raise refusal("is not a reference. Name a file that --update-reference wrote.")
    try:
        document = parse_json(decode_text(data))[0]
        if document[_MARK] > VERSION:
            raise refusal(f"has version {document[_MARK]}, which is newer. Upgrade ckpt-doctor.")
        return _checked(document)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, struct.error) as error:
        cause = error if isinstance(error, ValueError) else "a field is missing or of another type"
        raise refusal(
            f"is damaged ({cause}). Restore it, or record it again with --update-reference."
        ) from error


def _checked(document: dict[str, Any]) -> Reference:
    if document["checksum"] != _checksum(document["runs"]):
        raise ValueError("its checksum does not match")
    runs = tuple(map(record_from, document["runs"]))
    if not runs or not all(run.outputs for run in runs):
        raise ValueError("it holds no outputs")
    tolerances = {run.dtype: float(document["tolerances"][run.dtype]) for run in runs}
    if not all(0 < value < 1 for value in tolerances.values()):
        raise ValueError("a tolerance must lie between 0 and 1")
    return Reference(tuple(map(str, document["input"])), tolerances, runs)
