"""The facts about buffers and entries of a known kind that only one side has."""

from enum import StrEnum, auto

from checkpoint_doctor.matching.mismatch import Mismatch, Phrases

# InstanceNorm's own objection to a file from before it recorded its version.
STATISTICS_OBJECTION = "Unexpected running stats"


class BufferKind(StrEnum):
    BOOKKEEPING = auto()
    FAKE_QUANTIZERS = auto()
    NON_PERSISTENT = auto()
    STATISTICS = auto()
    UNVERSIONED_STATISTICS = auto()
    SPARE_COUNTER = auto()
    ABSENT_COUNTER = auto()
    # A BatchNorm without momentum weighs its average by the counter.
    ABSENT_USED_COUNTER = auto()
    NOT_TENSORS = auto()


_STATISTICS = Phrases(
    "The file has running statistics for norm layers that track none in the model.",
    advice="To use them, build the layers with track_running_stats=True.",
    repair="drops them, so that eval mode computes without them",
)
_ABSENT_COUNTER = "The file lacks BatchNorm's counter of batches."
_PHRASES = {
    BufferKind.BOOKKEEPING: Phrases(
        "The file has buffers of {tool}, on which no output depends.", repair="drops them"
    ),
    BufferKind.FAKE_QUANTIZERS: Phrases(
        "The file has the fake quantizers of quantization-aware training, and the model has none.",
        advice="Prepare the model with prepare_qat.",
        repair="drops them, and the model then computes without their rounding",
    ),
    BufferKind.NON_PERSISTENT: Phrases(
        "The model keeps this buffer as non-persistent, and the file has a copy{values}.",
        repair="drops the copy",
    ),
    BufferKind.STATISTICS: _STATISTICS,
    BufferKind.UNVERSIONED_STATISTICS: _STATISTICS._replace(
        outcome=f'load_state_dict fails with "{STATISTICS_OBJECTION} buffer(s)".'
    ),
    BufferKind.SPARE_COUNTER: Phrases(
        "The file has counters of batches for norm layers that count none in the model.",
        repair="drops the counters, which changes no output",
    ),
    BufferKind.ABSENT_COUNTER: Phrases(
        _ABSENT_COUNTER, repair="adds it as 0, which changes no output"
    ),
    BufferKind.ABSENT_USED_COUNTER: Phrases(
        _ABSENT_COUNTER, repair="adds it as 0, which restarts the average under momentum=None"
    ),
    BufferKind.NOT_TENSORS: Phrases(
        "Beside the weights are entries that the model lacks.",
        advice="Load the weights alone. `fix --extract` writes such a file.",
    ),
}
_VALUES = {True: " with the same values", False: " with other values", None: ""}


class UnmatchedBuffers(Mismatch):
    """Only one side has these buffers or entries, which are known by their names."""

    rules = ("missing-key", "unexpected-key")
    buffers: BufferKind
    tool: str | None = None
    # None where they were not compared with the model's.
    values_are_equal: bool | None = None

    def phrases(self) -> Phrases:
        phrases = _PHRASES[self.buffers]
        is_absent = self.buffers in (BufferKind.ABSENT_COUNTER, BufferKind.ABSENT_USED_COUNTER)
        outcome = self.loader.on_missing if is_absent else self.loader.on_unexpected
        return phrases._replace(
            problem=phrases.problem.format(tool=self.tool, values=_VALUES[self.values_are_equal]),
            outcome=phrases.outcome or outcome,
        )
