"""The JSON report. Its fields are spelt out here, so that no internal rename can change them."""

import json
import math
from typing import Any

from checkpoint_doctor.core.findings import Finding
from checkpoint_doctor.core.results.cure import CureReport
from checkpoint_doctor.core.results.diff import Change, DiffReport
from checkpoint_doctor.core.results.files import FileReport, ModelTensorInfo, Report, TensorInfo
from checkpoint_doctor.core.results.timeline import TimelineReport

SCHEMA_VERSION = 1
# What the brief form leaves out, and how many items it keeps of a list of keys or of facts.
_TABLES = ("tensors", "model_only", "steps", "extras", "metadata", "run")
_MOST_ITEMS = 12

# The fields of public types that the report has under the same names.
_REPAIR = ("rule", "safety", "action", "keys", "grade")
_STEP = ("action", "sources", "targets", "formulas", "arguments", "round", "rule")
_OPTIMIZER = ("path", "kind", "parameter_count")
_STATISTICS = ("minimum", "maximum", "mean", "deviation", "zero_share", "histogram")
_VALUES = ("changed", "total", "largest_absolute", "largest_relative", "relative_error", "cosine")
_OUTPUT = ("name", "shape_before", "shape_after", "relative_error", "cosine", "top_agreement")
_LAYER_CHANGE = ("name", "line", "input_error", "output_error")
_CURE = ("command", "changes", "suspects", "reached", "evidence")
_TRIAL = ("changes", "suspect", "outcome", "error", "figure", "seconds")


def render(report: Report | DiffReport, *, brief: bool = False) -> str:
    document: dict[str, Any] = {"schema_version": SCHEMA_VERSION}
    if isinstance(report, DiffReport):
        document |= {"command": "diff", "equal": report.equal, "notes": report.notes}
        document["files"] = [_file(file, "diff") for file in report.files]
        document |= {"changes": list(map(_change, report.changes)), "unchanged": report.unchanged}
        if report.config_changes:
            document["config_changes"] = report.config_changes
        if report.outputs:
            document["outputs"] = [_fields(output, _OUTPUT) for output in report.outputs]
            document["layers"] = [_fields(layer, _LAYER_CHANGE) for layer in report.layers]
    else:
        document |= {"command": report.command, "fail_on": report.fail_on, "ok": report.ok}
        document["files"] = [_file(file, report.command) for file in report.files]
        if report.program_status is not None:
            document["program_status"] = report.program_status
        if report.data_files:
            document["data_files"] = report.data_files
        if report.unread_files:
            document["unread_files"] = report.unread_files
    if isinstance(report, CureReport):
        document |= _search(report)
    if isinstance(report, TimelineReport):
        document |= _timeline(report)
    if brief:
        return json.dumps(_brief(document), allow_nan=False) + "\n"
    # Indentation would mean Python's slow encoder, and ten times the time for large files.
    is_large = sum(len(file.tensors) for file in report.files) > 2000
    return (
        json.dumps(document, indent=None if is_large else 2, allow_nan=False, check_circular=False)
        + "\n"
    )


def _brief(document: dict[str, Any]) -> dict[str, Any]:
    """`omitted` has the place of each list that was cut, with the number of items that it lost."""
    omitted: dict[str, int] = {}

    def cut(value: Any, at: str) -> Any:
        if isinstance(value, dict):
            return {name: cut(item, f"{at}/{name}") for name, item in value.items()}
        if not isinstance(value, list | tuple):
            return value
        may_be_cut = at.endswith(("/keys", "/changes", "/unchanged")) or "/facts/" in at
        if may_be_cut and len(value) > _MOST_ITEMS:
            omitted[at], value = len(value) - _MOST_ITEMS, value[:_MOST_ITEMS]
        return [cut(item, f"{at}/{position}") for position, item in enumerate(value)]

    for entry in (document, *document["files"]):
        for name in _TABLES:
            entry.pop(name, None)
    return {**cut(document, ""), "omitted": omitted}


def _file(file: FileReport, command: str) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "path": file.path,
        "format": file.format,
        "size_bytes": file.size_bytes,
        "tensor_count": file.tensor_count,
        "parameter_count": file.parameter_count,
        "values_read": file.values_read,
        "model": file.model,
        # The user's own arguments are among them, and YAML and TOML hold more than JSON does.
        "model_args": file.model_args
        and json.loads(json.dumps(file.model_args, default=str), parse_constant=str),
        "findings": list(map(_finding, file.findings)),
        "suppressed": file.suppressed,
        "notes": file.notes,
        "fits": file.fits,
        "next": file.next,
    }
    if command in ("fix", "run"):
        entry["repairs"] = [_fields(repair, _REPAIR) for repair in file.repairs]
    if command == "fix":
        entry["output"] = file.output
        entry["steps"] = [_fields(step, _STEP) for step in file.steps]
        entry["untrained_share"] = file.untrained_share
    if command in ("inspect", "fix"):
        entry |= {"extras": file.extras, "metadata": file.metadata}
        entry["tensors"] = list(map(_tensor, file.tensors))
        entry["model_only"] = list(map(_outline, file.model_only))
    if file.optimizers:
        entry["optimizers"] = [_fields(optimizer, _OPTIMIZER) for optimizer in file.optimizers]
    for name in ("side_files", "folder", "resume_from", "weight_places"):
        if value := getattr(file, name):
            entry[name] = value
    return entry


def _search(report: CureReport) -> dict[str, Any]:
    return {
        "cures": [_fields(cure, _CURE) for cure in report.cures],
        "rivals": [_fields(cure, _CURE) for cure in report.rivals],
        "trials": [_fields(trial, _TRIAL) for trial in report.trials],
        "figure": _finite(report.figure),
        "untried": report.untried,
        "applied": report.applied,
    }


def _timeline(report: TimelineReport) -> dict[str, Any]:
    run = _fields(report, ("unit", "steps", "losses", "learning_rates"))
    run["layers"] = [
        _fields(layer, ("name", "key", "norms", "distances")) for layer in report.layers
    ]
    return {"last_good": report.last_good, "notes": report.notes, "run": run}


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "side": finding.side,
        "keys": finding.keys,
        "message": finding.message,
        "hint": finding.hint,
        "repair": finding.repair,
        "locations": [{"path": at.path, "line": at.line} for at in finding.locations],
        "facts": finding.facts.as_data(),
    }


def _outline(info: TensorInfo | ModelTensorInfo) -> dict[str, Any]:
    """A file may have 100,000 tensors, for which `_fields` would be slow."""
    return {
        "key": info.key,
        "dtype": info.dtype,
        "shape": info.shape,
        "stride": info.stride,
        "contiguous": info.contiguous,
    }


def _tensor(info: TensorInfo) -> dict[str, Any]:
    entry = _outline(info)
    entry["size_bytes"], entry["form"], entry["device"] = info.size_bytes, info.form, info.device
    if info.tied_to is not None:
        entry["tied_to"] = info.tied_to
    if info.model is not None:
        entry["model"] = _outline(info.model)
    if info.statistics is not None:
        entry["statistics"] = _fields(info.statistics, _STATISTICS)
    return entry


def _change(change: Change) -> dict[str, Any]:
    return {
        "key": change.key,
        "kinds": change.kinds,
        "before": change.before and _tensor(change.before),
        "after": change.after and _tensor(change.after),
        "values": change.values and _fields(change.values, _VALUES),
    }


def _fields(record: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: _finite(getattr(record, name)) for name in names}


def _finite(value: object) -> object:
    """JSON has no infinity and no NaN, so they become null."""
    if isinstance(value, tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
