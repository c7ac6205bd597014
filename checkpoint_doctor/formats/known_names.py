"""What the names of files and arrays suggest. Each row says who uses the name, with an example."""

import re
from typing import NamedTuple


class Row(NamedTuple):
    # Searched for in the name, whatever its case.
    pattern: str
    source: str
    example: str


class Table:
    def __init__(self, *rows: Row) -> None:
        self.rows = rows
        self._pattern = "|".join(f"(?:{row.pattern})" for row in rows)

    def has(self, name: str) -> bool:
        return re.search(self._pattern, name, re.I) is not None


OTHER_FILES = Table(
    Row(r"\.(py[ci]?|ipynb|[jt]s|sh|so)$", "source code and libraries", "model.py"),
    Row(r"\.(md|rst|txt|log|html?|css|pdf)$", "documents and logs", "model.md"),
    Row(r"\.(jsonl?|ya?ml|toml|cfg|ini|lock|[ct]sv)$", "settings and tables", "model.yaml"),
    Row(r"\.(png|jpe?g|gif|svg|webp|wav|flac|mp[34])$", "pictures and sound", "model.png"),
    Row(r"\.git(attributes|ignore)$", "Git", ".gitattributes"),
    Row(r"\.(onnx|h5)$", "ONNX and Keras, whose models are not read", "model.onnx"),
    Row(r"^openvino_.*\.bin$", "Optimum Intel's OpenVINO export", "openvino_model.bin"),
)
# These count unless the name ends as weights do: `license_plate.pt`.
DOCUMENTS = Table(Row(r"^(license|readme|notice)", "any repository", "LICENSE-MODEL"))
# Many other files end in these, so the name or the content must say more.
AMBIGUOUS_SUFFIXES = Table(
    Row(r"\.bin$", "transformers, and any raw data", "net.bin"),
    Row(r"\.dat$", "TorchSharp, and any raw data", "net.dat"),
    Row(r"\.(pkl|pickle)$", "Python's pickle", "net.pkl"),
)
WEIGHTY_NAMES = Table(
    Row(r"model", "transformers and diffusers", "pytorch_model.bin"),
    Row(r"adapter|lora", "PEFT, and diffusers' LoRA files", "lora.bin"),
    Row(r"optim|state", "Accelerate's save_state", "optimizer.bin"),
    Row(r"weight|ckpt|checkpoint", "common use", "weights.bin"),
)
# What is saved beside the weights, and so is not held against a model.
TRAINER_STATE = Table(
    Row(
        r"^(optimizer|scheduler|scaler)(_\d+)?\.\w+$",
        "transformers' Trainer, and Accelerate's save_state",
        "optimizer_1.bin",
    ),
    Row(r"^(rng_state|training_args)(_\d+)?\.\w+$", "transformers' Trainer", "rng_state_0.pth"),
    Row(r"^random_states(_\d+)?\.\w+$", "Accelerate's save_state", "random_states_0.pkl"),
)
# NumPy files are mostly data, so their names must say more than `model_scores.npy` does.
WEIGHTY_ARRAY_FILES = Table(
    Row(r"(?<![a-z])(weights|ckpt|checkpoint)(?![a-z])", "common use", "vgg_weights.npy"),
    Row(r"(?<![a-z])model[\d_-]*\.np[yz]$", "common use", "best_model.npz"),
)
# One such key makes an archive weights.
PARAMETER_PATHS = Table(
    Row(r"[./](weight|bias|running_mean|running_var)$", "torch.nn and MLX", "fc.weight"),
    Row(r"[./](kernel|embedding|gamma)(:0)?$", "Flax and Keras", "Dense_0/kernel"),
    Row(r"/w$", "Chainer and Haiku", "conv1/W"),
)
# These are also words for data, so most of the keys must be such.
PARAMETER_NAMES = Table(
    Row(r"^(weight|bias|kernel)$", "a single layer of torch.nn or Flax", "weight"),
    Row(r"(^|_)(w|b|weights?|bias|biases)_?\d+$", "networks written in NumPy", "W1"),
    Row(r"_(w|b|weights?|bias|biases)$|^[wb]$", "networks written in NumPy", "conv1_W"),
)
