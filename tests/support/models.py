"""Small models, and the proof that a repaired file fits one."""

import torch
from torch import nn

import checkpoint_doctor as doctor


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.mix = nn.Linear(width, width)
        self.up = nn.Linear(width, 3 * width)
        self.down = nn.Linear(3 * width, width)
        nn.init.normal_(self.norm.weight)

    def forward(self, x):
        return x + self.down(self.up(self.mix(self.norm(x))).tanh())


class Tagger(nn.Module):
    def __init__(self, width=6, depth=2, words=11, tie=False):
        super().__init__()
        self.embed = nn.Embedding(words, width)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(depth)))
        self.out = nn.Linear(width, words, bias=False)
        if tie:
            self.out.weight = self.embed.weight

    def forward(self, tokens=None):
        return self.out(self.blocks(self.embed(torch.arange(5) if tokens is None else tokens)))


class Classifier(nn.Module):
    def __init__(self, kernel=3, classes=7, momentum=0.1):
        super().__init__()
        self.conv = nn.Conv2d(2, 4, kernel)
        self.bn = nn.BatchNorm2d(4, momentum=momentum)
        self.fc = nn.Linear(4, classes)
        nn.init.normal_(self.bn.running_mean)

    def forward(self):
        image = torch.arange(144).square().sin().view(2, 2, 6, 6)
        return self.fc(self.bn(self.conv(image)).square().mean((2, 3)))


class Stateful(nn.Linear):
    def __init__(self):
        super().__init__(2, 2)
        self.notes = {"seen": torch.randn(2), "name": str(torch.rand(1))}
        self.register_buffer("links", torch.randn(3, 3).to_sparse())

    def get_extra_state(self):
        return self.notes

    def set_extra_state(self, state):
        self.notes = state


def assert_same_outputs(first, second):
    torch.testing.assert_close(first.eval()(), second.eval()())


def assert_repairs(spec, original, fresh, path="in.pt", **options):
    """Fix a file for `fresh`, which must then load it strictly and compute as `original` does."""
    report = doctor.fix(path, "out.pt", model=spec(fresh), force=True, **options)
    assert report.ok, report.findings
    fresh.load_state_dict(torch.load("out.pt"))
    assert_same_outputs(original, fresh)
    return report.files[0].repairs
