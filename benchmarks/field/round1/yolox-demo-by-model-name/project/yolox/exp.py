import runpy
from pathlib import Path

from .models import YOLOX


class Exp:
    def __init__(self):
        self.num_classes = 80
        self.depth = self.width = 1.0
        self.act = "silu"
        self.test_size = (32, 32)
        self.max_epoch = 12

    def get_model(self):
        return YOLOX(self.depth, self.width, self.num_classes, self.act)


def get_exp(exp_file, name):
    path = Path(exp_file or f"exps/default/{name.replace('-', '_')}.py")
    exp = runpy.run_path(str(path))["Exp"]()
    exp.exp_name = path.stem
    return exp
