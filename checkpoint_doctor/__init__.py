"""A doctor for PyTorch checkpoints. Importing this package imports neither torch nor NumPy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from checkpoint_doctor.api.check import check
    from checkpoint_doctor.api.cure import cure
    from checkpoint_doctor.api.diff import diff
    from checkpoint_doctor.api.drill import drill
    from checkpoint_doctor.api.fix import fix
    from checkpoint_doctor.api.inspect import inspect
    from checkpoint_doctor.api.load import load
    from checkpoint_doctor.api.run import run
    from checkpoint_doctor.api.timeline import timeline
    from checkpoint_doctor.cli.watch import watch
    from checkpoint_doctor.core.errors import DoctorError
    from checkpoint_doctor.core.findings import Finding, Location, Safety, Severity, Side
    from checkpoint_doctor.core.results.cure import Cure, CureReport, TrialInfo
    from checkpoint_doctor.core.results.diff import (
        Change,
        DiffReport,
        LayerChange,
        OutputChange,
        ValueChange,
    )
    from checkpoint_doctor.core.results.files import (
        AppliedRepair,
        FileReport,
        LoadError,
        ModelTensorInfo,
        OptimizerInfo,
        Report,
        Statistics,
        StepInfo,
        TensorInfo,
    )
    from checkpoint_doctor.core.results.timeline import LayerHistory, TimelineReport
    from checkpoint_doctor.model.torch_side.copy_state import copy_state
    from checkpoint_doctor.model.torch_side.heal import heal

__version__ = "0.1.0"
__all__ = [
    "AppliedRepair",
    "Change",
    "Cure",
    "CureReport",
    "DiffReport",
    "DoctorError",
    "FileReport",
    "Finding",
    "LayerChange",
    "LayerHistory",
    "LoadError",
    "Location",
    "ModelTensorInfo",
    "OptimizerInfo",
    "OutputChange",
    "Report",
    "Safety",
    "Severity",
    "Side",
    "Statistics",
    "StepInfo",
    "TensorInfo",
    "TimelineReport",
    "TrialInfo",
    "ValueChange",
    "check",
    "copy_state",
    "cure",
    "diff",
    "drill",
    "fix",
    "heal",
    "inspect",
    "load",
    "run",
    "timeline",
    "watch",
]

# Each name is imported on first use, so that a command pays only for what it needs.
_HOMES = {
    **dict.fromkeys(__all__, "core.results.files"),
    **dict.fromkeys(("Cure", "CureReport", "TrialInfo"), "core.results.cure"),
    **dict.fromkeys(("LayerHistory", "TimelineReport"), "core.results.timeline"),
    **dict.fromkeys(
        ("Change", "DiffReport", "LayerChange", "OutputChange", "ValueChange"), "core.results.diff"
    ),
    **{
        name: f"api.{name}"
        for name in ("check", "cure", "diff", "drill", "fix", "inspect", "load", "run", "timeline")
    },
    **{name: f"model.torch_side.{name}" for name in ("copy_state", "heal")},
    **dict.fromkeys(("Finding", "Location", "Safety", "Severity", "Side"), "core.findings"),
    "DoctorError": "core.errors",
    "watch": "cli.watch",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
