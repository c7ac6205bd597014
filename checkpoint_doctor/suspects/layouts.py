"""The edits that findings come with: `.contiguous()`, `.clone()` and `map_location`."""

from collections.abc import Iterator

from checkpoint_doctor.patching.containers import InTorchsContainers
from checkpoint_doctor.project.syntax import read_source
from checkpoint_doctor.suspects.interface import Basis, Evidence, Proposal, Suspect
from checkpoint_doctor.trials.changes import Patch


def propose(evidence: Evidence) -> Iterator[Proposal]:
    patches = []
    for cure in dict.fromkeys(evidence.outcome.source_cures):
        # Layers that were never saved are not brought back by registering them now.
        source = None if isinstance(cure.change, InTorchsContainers) else read_source(cure.at.path)
        if source and (edits := tuple(cure.change(source, cure.at.line))):
            patches.append(Patch(edits, getattr(cure.change, "__name__", "").replace("_", " ")))
    if patches:
        yield Proposal(tuple(patches), Basis.PORTABLE)


SUSPECT = Suspect("layouts", propose)
