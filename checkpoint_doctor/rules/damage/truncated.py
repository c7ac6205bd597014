"""Files that end too soon."""

from checkpoint_doctor.core.defects import Fault
from checkpoint_doctor.rules.interface import Rule, defects_of

RULE = Rule(
    "truncated",
    defects_of(Fault.TRUNCATED),
    summary="The file is cut short",
    what="A download, copy or save was interrupted. The finding says how many bytes are missing "
    "and which tensors are lost.",
    consequence="Loading fails. A failed `torch.save` has already destroyed the file it replaced.",
    example='torch.save(state, "tmp.pt")\n'
    'os.replace("tmp.pt", "last.pt")  # never leaves half a file',
    repair="Safe if only the zip directory is lost. Otherwise `fix --salvage` writes the tensors "
    "that are whole, lists the others, and exits 1.",
    symptoms=(
        "failed finding central directory",
        "unexpected eof",
        "ran out of input",
        "pickle data was truncated",
        "incomplete metadata",
        "metadataincompletebuffer",
        "failed locating file",
        "file is not a zip file",
    ),
)
