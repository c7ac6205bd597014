"""Views and names that reach outside where they belong."""

from checkpoint_doctor.core.defects import Fault
from checkpoint_doctor.rules.interface import Rule, defects_of

RULE = Rule(
    "out-of-bounds",
    defects_of(Fault.OUT_OF_BOUNDS),
    summary="A view or an archive entry reaches outside where it belongs",
    what="A tensor's offset and strides pass the end of its storage, its size overflows 64 bits, "
    "or an entry's name leads out of its folder.",
    consequence="Loading fails. Unpacking such an archive can overwrite other files.",
    example="tensor.untyped_storage().resize_(0)  # as FSDP does\n"
    'torch.save({"w": tensor}, "a.pt")',
    repair="`fix --salvage` writes the other tensors.",
    symptoms=(
        "resize storage that is not resizable",
        "out of bounds for storage",
        "size calculation overflowed",
    ),
)
