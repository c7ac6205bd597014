"""Keeps what a hook measured with the error that it led to."""

from __future__ import annotations

from typing import Any

_EVIDENCE = "_ckpt_doctor"


def attach(error: BaseException, **evidence: object) -> None:
    """Keep plain data with an error, for the case that nothing catches it."""
    vars(error)[_EVIDENCE] = evidence


def evidence_of(error: BaseException) -> dict[str, Any]:
    evidence: dict[str, Any] = vars(error).get(_EVIDENCE, {})
    return evidence
