"""SARIF 2.1.0, with what GitHub code scanning requires."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from checkpoint_doctor import __version__
from checkpoint_doctor.core.findings import Finding, Severity
from checkpoint_doctor.core.results.files import FileReport, Report
from checkpoint_doctor.core.text import printable
from checkpoint_doctor.files.place import is_url
from checkpoint_doctor.report.rule_pages import rule_markdown
from checkpoint_doctor.report.text.check import note_lines, summary_line
from checkpoint_doctor.report.wording import repository_path, sentence
from checkpoint_doctor.rules.interface import Rule
from checkpoint_doctor.rules.pages import rule_page
from checkpoint_doctor.rules.registry import RULES

_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "note"}


def render(report: Report) -> str:
    names = sorted({finding.rule for finding in report.findings})
    notes = [*note_lines(report), summary_line(report)]
    run = {
        "tool": {
            "driver": {
                "name": "ckpt-doctor",
                "version": __version__,
                "rules": [_rule(RULES[name]) for name in names],
            }
        },
        "invocations": [
            {
                "executionSuccessful": True,
                "toolExecutionNotifications": [
                    {"level": "note", "message": _message(note)} for note in notes
                ],
            }
        ],
        "artifacts": [{"location": {"uri": _uri(file.path)}} for file in report.files],
        "results": [
            _result(file, f, names.index(f.rule)) for file in report.files for f in file.findings
        ],
    }
    document = {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [run],
    }
    return json.dumps(document, indent=2) + "\n"


def _rule(rule: Rule) -> dict[str, Any]:
    page = rule_page(rule.name)
    return {
        "id": rule.name,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": page.what},
        "help": {
            "text": f"{page.consequence} Repair: {page.repair}",
            "markdown": rule_markdown(rule),
        },
    }


def _message(text: str) -> dict[str, str]:
    """Even plain text has markup in SARIF: `[text](target)` is a link, and `{0}` a placeholder."""
    escaped = printable(text).replace("](", "\\](").replace("{", "{{").replace("}", "}}")
    return {"text": escaped}


def _uri(path: str) -> str:
    if is_url(path):
        # GitHub rejects the whole report if one location has another scheme than `file`.
        return quote(path.partition("://")[2].lstrip("/"), safe="/%")
    relative = repository_path(path)
    return Path(path).as_uri() if os.path.isabs(relative) else quote(os.fsencode(relative))


def _result(file: FileReport, finding: Finding, rule_index: int) -> dict[str, Any]:
    uri = _uri(finding.file or file.path)
    # A binary file has no lines, but code scanning wants one.
    location: dict[str, Any] = {
        "physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": 1}}
    }
    if finding.keys:
        location["logicalLocations"] = [
            {"fullyQualifiedName": printable(key)} for key in dict.fromkeys(finding.keys[:20])
        ]
    identity = json.dumps([uri, finding.rule, finding.side, finding.keys[:1]])
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": _LEVELS[finding.severity],
        "message": _message((f"{file.path}: " if is_url(file.path) else "") + sentence(finding)),
        "locations": [location],
        "partialFingerprints": {
            "primaryLocationLineHash": hashlib.sha256(identity.encode()).hexdigest()[:32]
        },
    }
