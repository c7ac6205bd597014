"""Every format. To add one, write its module and list it here."""

from dataclasses import replace

from checkpoint_doctor.formats.gguf import GGUF
from checkpoint_doctor.formats.interface import Format
from checkpoint_doctor.formats.npy import NPY
from checkpoint_doctor.formats.npz import NPZ
from checkpoint_doctor.formats.plain_pickle import PLAIN_PICKLE
from checkpoint_doctor.formats.pt2 import PT2
from checkpoint_doctor.formats.safetensors import SAFETENSORS
from checkpoint_doctor.formats.several import SEVERAL
from checkpoint_doctor.formats.torch_legacy import TORCH_LEGACY
from checkpoint_doctor.formats.torch_tar import TORCH_TAR
from checkpoint_doctor.formats.torch_zip import LIBTORCH_PICKLE, TORCH_ZIP
from checkpoint_doctor.formats.torchscript import TORCHSCRIPT
from checkpoint_doctor.formats.torchscript_2019 import TORCHSCRIPT_2019
from checkpoint_doctor.formats.torchsharp import TORCHSHARP
from checkpoint_doctor.formats.torchsharp_optimizer import TORCHSHARP_OPTIMIZER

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
    TORCHSHARP_OPTIMIZER,
    TORCHSHARP,
)

# The folders that have a format name of their own. bundles/ reads them.
DISTRIBUTED = Format(
    name="torch-distributed",
    loader="torch.distributed.checkpoint.load",
    described_as="a torch.distributed.checkpoint folder",
    refuses_globals=False,
    keeps_objects=True,
    has_checksums=True,
    successor=TORCH_ZIP.name,
)
_RANK_FILES = replace(DISTRIBUTED, family="torch", refuses_globals=True, keeps_objects=False)
ZERO = replace(
    _RANK_FILES,
    name="deepspeed-zero",
    loader="DeepSpeed's load_checkpoint",
    described_as="a DeepSpeed ZeRO checkpoint",
    once_gathered="The optimizer's moments were left unread. The output has the weights alone.",
)
TENSOR_PARALLEL = replace(
    _RANK_FILES,
    name="tensor-parallel",
    loader="the program that saved it, on as many ranks",
    described_as="a set of tensor-parallel pieces",
    once_gathered="Only the weights were gathered, and each one's pieces were laid end to end. A "
    "layer that fuses several matrices on each rank keeps that order.",
)
DTENSOR_FILES = replace(
    _RANK_FILES,
    name="rank-files",
    loader="torch.load on as many ranks",
    described_as="a set of files with one rank's share each",
    keeps_objects=True,
    once_gathered="What was not cut between the ranks is the first rank's.",
)
RANK_SAFETENSORS = Format(
    name="distributed-safetensors",
    family=SAFETENSORS.name,
    loader="torch.distributed.checkpoint's HuggingFaceStorageReader",
    described_as="a folder of torch's distributed safetensors",
    successor=SAFETENSORS.name,
    once_gathered="The format states neither the whole shapes nor the number of ranks, so the "
    "loss of the last ranks' files would not show; --model can show it.",
)
_FOLDERS = (DISTRIBUTED, ZERO, TENSOR_PARALLEL, DTENSOR_FILES, RANK_SAFETENSORS)
UNKNOWN = Format(name="unknown", loader="")

FORMATS = {entry.name: entry for entry in (*FILE_FORMATS, SEVERAL, *_FOLDERS, UNKNOWN)}
