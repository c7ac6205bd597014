"""Run this to make the two files beside it. Once a release has, add new ones and keep these."""

import os

import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 8, 3, padding=1)
        self.norm = nn.GroupNorm(2, 8, eps=1e-5)
        self.head = nn.Linear(8, 5)

    def forward(self, x):
        features = self.norm(self.conv(x)).relu()
        return {"scores": self.head(features.amax((2, 3))), "features": features}


# The features are more than one block of a sketch.
INPUT = "float32[2,3,96,96]"

if __name__ == "__main__":
    from safetensors.torch import save_file

    import checkpoint_doctor

    os.chdir(os.path.dirname(os.path.abspath(__file__)))
    torch.manual_seed(0)
    save_file(Net().state_dict(), "net.safetensors")
    gate = {"model": "net.py:Net", "input": INPUT, "reference": "v1.reference"}
    assert checkpoint_doctor.check("net.safetensors", update_reference=True, **gate).ok
