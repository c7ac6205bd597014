"""Gathers the findings that many files share, so that people read each once."""

from typing import NamedTuple

from checkpoint_doctor.core.findings import Finding
from checkpoint_doctor.core.results.files import Report

# Fewer files are easier to read one by one.
_FEWEST_FOLDED = 4
_MOST_PATHS = 20


class FileBlock(NamedTuple):
    """One file with its own findings, or many files with the first one's wording of one."""

    paths: list[str]
    findings: list[Finding]
    # Whether the other files' keys or numbers differ from the first one's.
    varies: bool = False


def blocks(report: Report) -> list[FileBlock]:
    """What a file has alone comes first, then what is shared."""
    alike: dict[object, list[tuple[str, Finding]]] = {}
    for file in report.files:
        for finding in file.findings:
            alike.setdefault(finding_kind(finding), []).append((file.path, finding))
    shared = {}
    for kind, found in alike.items():
        paths, first = list(dict.fromkeys(path for path, _ in found)), found[0][1]
        if len(paths) >= _FEWEST_FOLDED:
            shared[kind] = FileBlock(paths, [first], any(finding != first for _, finding in found))
    alone = (
        FileBlock([file.path], [f for f in file.findings if finding_kind(f) not in shared])
        for file in report.files
    )
    return [*(block for block in alone if block.findings), *shared.values()]


def finding_kind(finding: Finding) -> object:
    """Findings are alike if the same advice mends them."""
    return finding.rule, finding.severity, finding.side, finding.repair, finding.facts.variant()


def paths_text(paths: list[str]) -> str:
    shown = ", ".join(paths[:_MOST_PATHS])
    if len(paths) <= _MOST_PATHS:
        return shown
    return f"{shown} and {len(paths) - _MOST_PATHS:,} more, which `--format json` lists"


def variation_text(block: FileBlock) -> str:
    return "The details are the first file's; `inspect` gives another's." if block.varies else ""
