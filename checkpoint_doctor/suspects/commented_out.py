"""An assignment that stands beside the active one as a comment, as people keep their variants."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress

from checkpoint_doctor.patching.edits import replace
from checkpoint_doctor.project.syntax import Source, parse_quietly
from checkpoint_doctor.suspects.interface import Basis, Evidence, Proposal, Suspect
from checkpoint_doctor.trials.changes import Patch

_ASSIGNMENT = re.compile(r"\s*#+\s*([\w.]+\s*=.*)")
_FARTHEST_LINES = 20


def _comments(source: Source) -> Iterator[tuple[int, ast.Assign]]:
    for number, line in enumerate(source.text.splitlines(), 1):
        with suppress(SyntaxError, ValueError):
            statements = parse_quietly(found[1]).body if (found := _ASSIGNMENT.match(line)) else []
            yield from (
                (number, statement) for statement in statements if isinstance(statement, ast.Assign)
            )


def propose(evidence: Evidence) -> Iterator[Proposal]:
    for source in evidence.running_sources if evidence.misfits or evidence.has_figure else ():
        active = [pair for pairs in source.assignments.values() for pair in pairs]
        for number, comment in _comments(source):
            name, code = ast.unparse(comment.targets[0]), ast.unparse(comment.value)
            near = [(abs(v.lineno - number), v) for target, v in active if target == name]
            distance, value = min(near, key=lambda pair: pair[0], default=(0, None))
            if value is not None and distance <= _FARTHEST_LINES:
                summary = f"{name} as in the comment at line {number}"
                yield Proposal((Patch((replace(source, value, code),), summary),), Basis.VARIANT)


SUSPECT = Suspect("commented out", propose)
