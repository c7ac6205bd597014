"""Without a GPU: the program's own switch, or else every use of CUDA in its source."""

import ast
import re
from collections.abc import Iterator

from checkpoint_doctor.patching.cures import with_keyword
from checkpoint_doctor.patching.devices import every_device
from checkpoint_doctor.patching.edits import Edit
from checkpoint_doctor.project.syntax import Source, argument
from checkpoint_doctor.suspects import knobs
from checkpoint_doctor.suspects.interface import Basis, Evidence, Proposal, Suspect
from checkpoint_doctor.trials.changes import Patch

_ASKS_FOR_A_GPU = re.compile(r"(?i)cuda|nvidia|gpu")


def _loads_to_the_cpu(source: Source) -> Iterator[Edit]:
    for node in ast.walk(source.tree):
        is_load = isinstance(node, ast.Call) and ast.unparse(node.func) == "torch.load"
        if is_load and isinstance(node, ast.Call) and argument(node, 1, "map_location") is None:
            code = 'None if torch.cuda.is_available() else "cpu"'
            yield with_keyword(source, node, "map_location", code, 1)


def propose(evidence: Evidence) -> Iterator[Proposal]:
    failures = evidence.outcome.observed.failures
    is_tagged = any(evidence.alarms("device-tag"))
    if not (is_tagged or any(_ASKS_FOR_A_GPU.search(failure.text) for failure in failures)):
        return
    settings = (*knobs.options(evidence), *knobs.config_lines(evidence))
    for knob in (k for k in settings if re.search(r"(?i)cpu|gpu|cuda|device|accelerator", k.leaf)):
        values = [not knob.value] if isinstance(knob.value, bool) else ["cpu", -1, 0]
        changes = (knob.set(value) for value in values if not knobs.is_same(value, knob.value))
        yield from (Proposal((change,), Basis.SWITCH) for change in changes if change)
    sources = evidence.running_sources
    # The project's own `cuda()` would have no `to()` to take its place.
    methods = not any("def cuda(" in source.text for source in sources)
    edits = [edit for source in sources for edit in every_device(source, methods=methods)]
    # A lone load has a plainer edit of its own.
    edits += [edit for source in sources if edits for edit in _loads_to_the_cpu(source)]
    if edits:
        yield Proposal((Patch(tuple(edits), "use a GPU only where there is one"),), Basis.PORTABLE)


SUSPECT = Suspect("devices", propose)
