"""One rank's share of the weights, saved as if it were the whole."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.matching.obstacles import Obstacle, ungathered_keys
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


def check(subject: Subject) -> Iterator[Diagnosis]:
    if subject.fit is not None:
        keys = subject.fit.obstacles.get(Obstacle.UNGATHERED, [])
    else:
        likely = {
            t.key: t for t in subject.tensors if t.view.shape == (0,) or "flat_param" in t.key
        }
        keys = ungathered_keys(likely, None)
    if keys:
        yield Diagnosis(
            # A rank's own file is fine for resuming the same run, which only a model can rule out.
            Severity.ERROR if subject.fit else Severity.WARNING,
            Side.FILE,
            tuple(keys),
            "The weights are empty, flattened or one rank's piece: the state of DeepSpeed ZeRO-3 "
            'or FSDP was saved without gathering. A plain model refuses it with "size mismatch" or '
            "missing keys, and the other values are not in this file.",
            "ZeRO-3: run zero_to_fp32.py on the checkpoint folder, or set "
            "stage3_gather_16bit_weights_on_model_save. FSDP: save get_model_state_dict with "
            "full_state_dict=True.",
        )


RULE = Rule(
    "ungathered-shards",
    check,
    summary="ZeRO-3 or FSDP state was saved without gathering",
    what="Each rank holds only a piece of every parameter. A plain `state_dict()` there has empty "
    "tensors, flat pieces, a `_flat_param` or DTensors.",
    consequence="Loading into a plain model fails, and most values are simply absent.",
    example="options = StateDictOptions(full_state_dict=True, cpu_offload=True)\n"
    'torch.save(get_model_state_dict(model, options=options), "a.pt")  # all of it',
    repair="None from one rank's file. A torch.distributed.checkpoint folder can be gathered by "
    "`fix`.",
    symptoms=(
        "torch.size([0]) from checkpoint",
        "flat_param",
        "got mixed torch.tensor and dtensor",
    ),
)
