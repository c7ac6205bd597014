import torch

months = torch.arange(96)
series = (months * torch.pi / 6).sin() + months / 100
