"""Picks the engine for a device."""

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.values.engine import Engine
from checkpoint_doctor.values.numpy_engine import NumpyEngine


def engine_for(device: str = "cpu", jobs: int | None = None) -> Engine:
    if device == "cpu":
        return NumpyEngine(jobs)
    try:
        from checkpoint_doctor.values.torch_engine import TorchEngine
    except ImportError as error:
        raise DoctorError(
            f"--device {device} needs torch, which cannot be imported ({error}). Install it, or "
            "use --device cpu."
        ) from error
    return TorchEngine(device, jobs)
