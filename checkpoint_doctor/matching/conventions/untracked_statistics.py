"""Running statistics for a norm layer that does not track any."""

from collections.abc import Iterator

from checkpoint_doctor.core.keys import layer_path, leaf_name
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.matching.buffers import STATISTICS_OBJECTION, BufferKind, UnmatchedBuffers
from checkpoint_doctor.matching.claims import Claim
from checkpoint_doctor.matching.ledger import KeyLedger

_STATISTICS = ("running_mean", "running_var")
_COUNTER = "num_batches_tracked"


def claims(ledger: KeyLedger) -> Iterator[Claim]:
    loader_objects = STATISTICS_OBJECTION in (ledger.trial.error or "")
    if not (ledger.extra or loader_objects):
        return
    foreign, wanted, loader = ledger.foreign(), ledger.model.tensors, ledger.model.loader
    # A norm with statistics that the file lacks may be this one under another name.
    renamed = any(leaf_name(name) in _STATISTICS for name in ledger.missing)

    # A module that keeps more than these is not one of torch's norms.
    others = {
        layer_path(n)
        for n in foreign
        if leaf_name(n) not in (*_STATISTICS, _COUNTER, "weight", "bias")
    }

    def stays(path: str) -> bool:
        if path in others:
            return False
        if path + "weight" in wanted:
            return "Norm" in (wanted[path + "weight"].owner or "Norm")
        return not renamed and path + "weight" not in foreign

    paths = [
        path
        for path in dict.fromkeys(map(layer_path, foreign))
        if all(path + leaf in foreign for leaf in _STATISTICS) and stays(path)
    ]
    # torch 0.4 made InstanceNorm stop tracking, and 0.4.1 gave every tracking layer its counter.
    old = [
        path
        for path in paths
        if path + _COUNTER not in foreign
        and loader_objects
        and path + _STATISTICS[0] not in ledger.extra
    ]
    if old:
        yield Claim(
            rule="unexpected-key",
            moves=tuple(ledger.move([path + leaf], {}) for path in old for leaf in _STATISTICS),
            facts=UnmatchedBuffers(buffers=BufferKind.UNVERSIONED_STATISTICS),
            action="dropped statistics that the layers do not track",
            cost=Cost.LOSS,
            explains_error=True,
        )
    names = [
        p + leaf for p in paths for leaf in (*_STATISTICS, _COUNTER) if p + leaf in ledger.held
    ]
    if names and ledger.pairs():
        yield Claim(
            rule="unexpected-key",
            severity=loader.unexpected_severity,
            moves=tuple(ledger.move([name], {}) for name in names),
            facts=UnmatchedBuffers(buffers=BufferKind.STATISTICS),
            action="dropped statistics that the layers do not track",
            cost=Cost.LOSS,
            explains_error=loader_objects,
        )
    counters = [
        name
        for name in ledger.extra
        if leaf_name(name) == _COUNTER and layer_path(name) + _STATISTICS[0] in wanted
    ]
    if counters:
        yield Claim(
            rule="unexpected-key",
            severity=loader.unexpected_severity,
            moves=tuple(ledger.move([name], {}) for name in counters),
            facts=UnmatchedBuffers(buffers=BufferKind.SPARE_COUNTER),
            action="dropped the counters",
        )
