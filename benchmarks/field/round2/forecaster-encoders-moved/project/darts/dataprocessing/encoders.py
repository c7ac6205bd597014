import torch


class CyclicEncoder:
    def __init__(self, period):
        self.period = period

    def encode(self, index):
        angle = 2 * torch.pi * index / self.period
        return torch.stack([angle.sin(), angle.cos()], -1)
