from pathlib import Path
from types import SimpleNamespace

import yaml

DEFAULTS = {
    "compile": True,
    "epochs": 3,
    "seq_length": 30,
    "learning_rate": 0.02,
    "output_dropout": 0.2,
}


def read_config(path):
    return SimpleNamespace(**DEFAULTS | yaml.safe_load(Path(path).read_text()))
