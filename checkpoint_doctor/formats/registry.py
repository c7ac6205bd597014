"""Every format that a single file can have. To add one, write its module and list it here."""

from checkpoint_doctor.formats.gguf import GGUF
from checkpoint_doctor.formats.interface import Format
from checkpoint_doctor.formats.npy import NPY
from checkpoint_doctor.formats.npz import NPZ
from checkpoint_doctor.formats.plain_pickle import PLAIN_PICKLE
from checkpoint_doctor.formats.pt2 import PT2
from checkpoint_doctor.formats.safetensors import SAFETENSORS
from checkpoint_doctor.formats.torch_legacy import TORCH_LEGACY
from checkpoint_doctor.formats.torch_tar import TORCH_TAR
from checkpoint_doctor.formats.torch_zip import LIBTORCH_PICKLE, TORCH_ZIP
from checkpoint_doctor.formats.torchscript import TORCHSCRIPT
from checkpoint_doctor.formats.torchscript_2019 import TORCHSCRIPT_2019
from checkpoint_doctor.formats.torchsharp import TORCHSHARP

# They are tried in this order: the most particular first, and those without a mark last.
FILE_FORMATS: tuple[Format, ...] = (
    PT2,
    TORCHSCRIPT,
    TORCH_ZIP,
    LIBTORCH_PICKLE,
    TORCHSCRIPT_2019,
    NPZ,
    NPY,
    GGUF,
    TORCH_LEGACY,
    TORCH_TAR,
    SAFETENSORS,
    PLAIN_PICKLE,
    TORCHSHARP,
)

# A folder, so no file is ever read as one.
DISTRIBUTED = Format(
    name="torch-distributed",
    loader="torch.distributed.checkpoint.load",
    surprise="a torch.distributed.checkpoint folder",
    pickle_refusal=None,
    read=lambda _: None,
    keeps_objects=True,
    has_checksums=True,
    successor=TORCH_ZIP.name,
)
UNKNOWN = Format(name="unknown", loader="", read=lambda _: None)

FORMATS = {entry.name: entry for entry in (*FILE_FORMATS, DISTRIBUTED, UNKNOWN)}
