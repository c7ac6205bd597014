"""With the argument `faulty`, both ranks take the first one's random state."""

import os
import sys

import torch
import torch._dynamo  # Once, for both ranks.
from torch import distributed, nn


def train(rank):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", "tcp://127.0.0.1:29531", rank=rank, world_size=2)
    torch.manual_seed(rank)
    net = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout())
    model = nn.parallel.DistributedDataParallel(net)
    optimizer, start = torch.optim.Adam(model.parameters()), 0
    if os.path.exists("last.pt"):
        weights, state, start = torch.load("last.pt")
        net.load_state_dict(weights)
        optimizer.load_state_dict(state)
        torch.set_rng_state(torch.load(f"random_{0 if 'faulty' in sys.argv else rank}.pt"))
    for step in range(start, 1000):
        batch = torch.arange(16.0).add(2 * step + rank).sin().view(4, 4)
        optimizer.zero_grad()
        (model(batch) - batch).square().mean().backward()
        optimizer.step()
        if step % 2:
            torch.save(torch.get_rng_state(), f"random_{rank}.pt")
            if not rank:
                torch.save((net.state_dict(), optimizer.state_dict(), step + 1), "last.pt")


torch.multiprocessing.start_processes(train, nprocs=2, start_method="fork")
