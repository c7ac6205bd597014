"""Files that are something else."""

from checkpoint_doctor.core.defects import Fault
from checkpoint_doctor.rules.interface import Rule, defects_of

RULE = Rule(
    "not-a-checkpoint",
    defects_of(Fault.NOT_A_CHECKPOINT),
    summary="The file is something else",
    what="A Git LFS pointer, a web page or an error in JSON, an empty or all-zero file, an archive "
    "around a checkpoint, ONNX or HDF5. The finding says which.",
    consequence='Loading fails. In "invalid load key", the key is the file\'s first byte: `v` for '
    "an LFS pointer, `<` for a web page.",
    example="git clone without Git LFS, or wget of a page that wants a login.",
    repair="Safe for a tar, zip, gzip, bzip2 or xz that holds exactly one checkpoint: it is "
    "unwrapped.",
    symptoms=(
        "invalid load key",
        "header too large",
        "headertoolarge",
        "header too small",
        "eoferror",
        "unsupported operand",
    ),
)
