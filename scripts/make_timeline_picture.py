"""Makes docs/timeline.png from a real run: python scripts/make_timeline_picture.py.

It needs Chromium on the PATH, and prints the run's text report as well, for docs/timeline.md.
"""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import torch
from torch import nn

import checkpoint_doctor as doctor
from checkpoint_doctor.report.html.timeline import timeline_page
from checkpoint_doctor.report.text.timeline import render_timeline

PICTURE = Path(__file__).resolve().parents[1] / "docs/timeline.png"
_QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --hide-scrollbars"
)


def train(folder: Path) -> None:
    """One enormous gradient at step 65 stalls the middle layer."""
    torch.manual_seed(0)
    folder.mkdir(parents=True)
    model = nn.Sequential(
        nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 1)
    )
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=140)
    for step in range(1, 121):
        x = torch.randn(256, 8)
        loss = (model(x) - x.sum(1, keepdim=True)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        if step == 65:
            model[2].weight.grad.fill_(1e25)
        optimizer.step()
        schedule.step()
        if step % 10 == 0:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save(state | {"step": step, "loss": loss.item()}, folder / f"step{step}.pt")


def main() -> None:
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None:
        raise SystemExit("There is no chromium on the PATH. Install it first.")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        train(Path("runs/exp7"))
        report = doctor.timeline("runs/exp7", isolated=True)
        print(render_timeline(report, 80).plain())
        (page := Path(scratch, "run.html")).write_text(timeline_page(report))
        # Chromium does not start as root with its sandbox on.
        as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        output = [f"--user-data-dir={scratch}/profile", f"--screenshot={PICTURE}"]
        command = [browser, *_QUIET.split(), *as_root, *output, "--window-size=860,815"]
        subprocess.run([*command, page.as_uri()], check=True, capture_output=True, timeout=120)


if __name__ == "__main__":
    main()
