import sys

import torch
from common.base import Trainer

Trainer(sys.argv[1]).fit(*torch.load(sys.argv[2]))
