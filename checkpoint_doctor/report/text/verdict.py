"""The last line of a report, with the command to run next."""

import os
import shlex
from collections.abc import Sequence

from checkpoint_doctor.core.findings import Safety, Severity, Side
from checkpoint_doctor.core.results import FileReport
from checkpoint_doctor.formats.naming import WEIGHT_SUFFIXES
from checkpoint_doctor.report.text.findings import STYLES, problems
from checkpoint_doctor.report.text.page import Page


def add_verdict(page: Page, verdict: str, file: FileReport, command: str = "") -> None:
    worst = problems(file.findings)[:1]
    style = STYLES[worst[0].severity] if worst else "bold green"
    page.gap()
    if command and len(verdict) + len(command) + 7 <= page.width:
        page.add((verdict, style), " Next: ", (command, "bold"))
        return
    page.paragraph(verdict, style=style)
    if command:
        # Never wrapped, so that it can be pasted.
        page.add("Next: ", (command, "bold"))


def next_command(file: FileReport, repeated: Sequence[str]) -> str:
    """`repeated` are the options, such as --model, that the next command needs as well."""
    found = problems(file.findings)
    if not found:
        return ""
    own = [finding for finding in found if finding.side is not Side.MODEL]
    needs_key = file.weight_places and "--key" not in repeated
    key = ["--key", file.weight_places[0]] if needs_key else []
    # With a model, any repair needs to know the place; without one, only an extraction does.
    if file.model is not None:
        repeated, key = [*repeated, *key], []
    if any("--salvage" in finding.hint for finding in own):
        flags = ["--salvage", *(["--extract"] if file.format == "torchscript" else [])]
    elif any(
        (f.rule == "needs-unsafe-load" and not f.repair) or "Add --extract" in f.hint for f in own
    ):
        flags = ["--extract", *key]
    elif any(finding.repair is Safety.SAFE for finding in own):
        flags = []
    elif any(finding.repair is Safety.UNSAFE for finding in own):
        return shlex.join(
            ["ckpt-doctor", "fix", "--in", file.path, *repeated, "--unsafe", "--dry-run"]
        )
    else:
        worst = next((f for f in found if f.severity is Severity.ERROR), found[0])
        return f"ckpt-doctor explain {worst.rule}"
    return shlex.join(
        ["ckpt-doctor", "fix", "--in", file.path, "--out", _output_name(file), *repeated, *flags]
    )


def _output_name(file: FileReport) -> str:
    name = os.path.basename(file.path.rstrip("/"))
    suffix = max((s for s in WEIGHT_SUFFIXES if name.endswith(s)), key=len, default="")
    if file.format in ("gguf", "pt2", "torch-distributed") or suffix.endswith((".gz", ".tar")):
        return "fixed.pt"
    return f"fixed{suffix}" if not name.startswith("fixed") else f"repaired{suffix}"
