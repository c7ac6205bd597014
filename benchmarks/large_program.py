"""Measures the memory of a program with 1 GB of weights: alone, under `run`, and under `cure`.

    python benchmarks/large_program.py

The figure is the peak of all the command's processes together, with shared pages counted once. It
is sampled every 20 ms. Needs Linux and psutil.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

PROGRAM = """
import argparse, os, torch
parser = argparse.ArgumentParser()
parser.add_argument("--depth", type=int, default=16)
layers = (torch.nn.Linear(4096, 4096) for _ in range(parser.parse_args().depth))
model = torch.nn.Sequential(*layers).eval()
if not os.path.exists("weights.pt"):
    torch.save(model.state_dict(), "weights.pt")
model.load_state_dict(torch.load("weights.pt"))
print(model(torch.ones(1, 4096)).sum().item())
"""
DOCTOR = [sys.executable, "-m", "checkpoint_doctor"]
ALONE = [sys.executable, "predict.py"]


def held_mib(top: psutil.Process) -> float:
    total = 0
    with suppress(psutil.Error):
        for process in (top, *top.children(recursive=True)):
            total += process.memory_full_info().pss
    return total / (1 << 20)


def measure(name: str, command: list[str], folder: str) -> None:
    started, peak = time.perf_counter(), 0.0
    process = psutil.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, held_mib(process))
        time.sleep(0.02)
    seconds, was_cured = time.perf_counter() - started, b"Cure:" in process.stdout.read()
    if process.returncode and not was_cured:
        raise SystemExit(f"{command} exited with {process.returncode}")
    print(f"| {name} | {seconds:.1f} s | {peak:,.0f} MiB |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "predict.py").write_text(PROGRAM)
        subprocess.run(ALONE, cwd=folder, check=True, capture_output=True)
        measure("Alone", ALONE, folder)
        measure("Under `run`", [*DOCTOR, "run", "--", *ALONE], folder)
        measure("`cure` of a wrong depth", [*DOCTOR, "cure", "--", *ALONE, "--depth", "15"], folder)
