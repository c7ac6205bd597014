import torch

from .cfg import parse_args
from .learner import Learner

torch.manual_seed(0)
learner = Learner(parse_args())
for prefix in ("checkpoint", "best", "checkpoint"):
    for _ in range(8):
        learner.train()
    learner.save(prefix)
