"""Buffers that a tool put into the model, and that were saved along with it."""

from collections.abc import Iterator

from checkpoint_doctor.core.keys import layer_path, leaf_name
from checkpoint_doctor.core.name_table import Name, NameTable
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.matching.buffers import BufferKind, UnmatchedBuffers
from checkpoint_doctor.matching.claims import Claim
from checkpoint_doctor.matching.ledger import KeyLedger

# No output ever depended on these. Each source is worded to follow "buffers of".
BOOKKEEPING = NameTable(
    Name(r"(^|\.)total_(ops|params)$", "fc.total_ops", "the profiler thop"),
    Name(
        r"(^|\.)activation_post_process(_\d+)?\.(eps|min_vals?|max_vals?|histogram)$",
        "fc.activation_post_process.min_val",
        "the observers of torch.ao.quantization",
    ),
    Name(r"(^|\.)n_averaged$", "n_averaged", "torch's AveragedModel"),
)
# Each of torch.ao's fake quantizers has this buffer.
_SWITCH = "fake_quant_enabled"


def claims(ledger: KeyLedger) -> Iterator[Claim]:
    yield from _fake_quantizers(ledger)
    tools: dict[str, list[str]] = {}
    for name, tensor in ledger.extra.items():
        if not tensor.requires_grad and (row := BOOKKEEPING.row_for(name)):
            tools.setdefault(row.source, []).append(name)
    loader = ledger.model.loader
    for tool, names in tools.items():
        yield Claim(
            rule="unexpected-key",
            severity=loader.unexpected_severity,
            moves=tuple(ledger.move([name], {}) for name in names),
            facts=UnmatchedBuffers(buffers=BufferKind.BOOKKEEPING, tool=tool),
            action=f"dropped what {tool} left behind",
        )


def _fake_quantizers(ledger: KeyLedger) -> Iterator[Claim]:
    """Unlike observers, these round what passes through them."""
    paths = {layer_path(name) for name in ledger.extra if leaf_name(name) == _SWITCH}
    names = [n for n in ledger.extra if paths & {layer_path(n), layer_path(layer_path(n)[:-1])}]
    if names:
        yield Claim(
            rule="unexpected-key",
            severity=ledger.model.loader.unexpected_severity,
            moves=tuple(ledger.move([name], {}) for name in names),
            facts=UnmatchedBuffers(buffers=BufferKind.FAKE_QUANTIZERS),
            action="dropped the fake quantizers",
            cost=Cost.LOSS,
        )
