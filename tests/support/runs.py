"""Small training runs, with checkpoints and with any fault that a test puts in."""

import torch
from torch import nn

from tests.support.files import save


class Net(nn.Module):
    def __init__(self, *, zero=False, frozen=False):
        super().__init__()
        self.first = nn.Linear(8, 16)
        self.norm = nn.BatchNorm1d(16)
        self.inner = nn.Linear(16, 16)
        self.outer = nn.Linear(16, 16)
        self.head = nn.Linear(16, 1)
        self.first.requires_grad_(not frozen)
        for parameter in (*self.outer.parameters(), *self.head.parameters()) if zero else ():
            nn.init.zeros_(parameter)

    def forward(self, x):
        x = self.norm(self.first(x)).relu()
        return self.head(x + self.outer(self.inner(x).tanh()))


class Run:
    """`faults` has functions by step. Each is given the run, after the backward pass."""

    def __init__(self, model=None, optimizer=None, schedule=None):
        self.model = model or Net()
        self.new_optimizer = lambda: (optimizer or adam)(self.model.parameters())
        self.optimizer = self.new_optimizer()
        self.scheduler = schedule and schedule(self.optimizer)

    def train(self, faults=None, *, steps=100, every=10, name="run/step{}.pt", keep=None):
        for step in range(1, steps + 1):
            x = torch.randn(32, 8).to(self.model.head.weight.dtype)
            loss = (self.model(x) - x.sum(1, keepdim=True).sin() - x[:, :1]).square().mean()
            self.model.zero_grad()
            loss.backward()
            (faults or {}).get(step, lambda _: None)(self)
            self.optimizer.step()
            if self.scheduler:
                self.scheduler.step()
            if step % every == 0:
                state = {"model": self.model.state_dict(), "step": step, "loss": loss.item()}
                state["optimizer"] = self.optimizer.state_dict()
                state["scheduler"] = self.scheduler and self.scheduler.state_dict()
                save(keep(state) if keep else state, name.format(step))
        return name.partition("/")[0]


def adam(parameters):
    return torch.optim.AdamW(parameters, 1e-2)


def jump(run):
    run.model.inner.weight.data *= 1e4
