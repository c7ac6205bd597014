"""Fuzzes TorchSharp's optimizer files: python -m fuzz.optimizers FOLDER [libFuzzer's options]."""

import subprocess
import sys
import tempfile
from pathlib import Path

import checkpoint_doctor as doctor


def make_seeds(folder: Path) -> list[Path]:
    """Write a file for each layout: with and without the tensor that a parameter may have."""
    import torch

    weights = [torch.nn.Parameter(torch.ones(shape)) for shape in ((2, 3), (2,))]
    optimizers = {
        "sgd": torch.optim.SGD(weights, lr=0.1),
        "momentum": torch.optim.SGD(weights, lr=0.1, momentum=0.9),
        "adam": torch.optim.Adam([{"params": [weight]} for weight in weights]),
        "amsgrad": torch.optim.AdamW(weights, amsgrad=True),
    }
    sum(weight.sum() for weight in weights).backward()
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name, optimizer in optimizers.items():
            optimizer.step()
            torch.save(optimizer.state_dict(), saved := Path(scratch, "optimizer.pt"))
            doctor.fix(saved, folder / f"{name}.dat", to="torchsharp", isolated=True)
    return [folder / f"{name}.dat" for name in optimizers]


def exercise_optimizer(data: bytes, folder: Path) -> None:
    """Beyond what holds for any file, it is converted to torch's format or cleanly refused."""
    from fuzz.exercise import exercise

    exercise(data, folder)
    try:
        doctor.fix(folder / "input", to="torch", dry_run=True, isolated=True, jobs=1)
    except doctor.DoctorError as error:
        if "a bug in ckpt-doctor" in str(error):
            raise


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["checkpoint_doctor"]):
        import checkpoint_doctor.formats.torchsharp_optimizer
    if not Path(sys.argv[1]).exists():
        # In a process of its own, to keep torch out of this one.
        make = "import sys, pathlib, fuzz.optimizers as o; o.make_seeds(pathlib.Path(sys.argv[1]))"
        subprocess.run([sys.executable, "-c", make, sys.argv[1]], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        atheris.Setup(sys.argv, lambda data: exercise_optimizer(data, Path(scratch)))
        atheris.Fuzz()
