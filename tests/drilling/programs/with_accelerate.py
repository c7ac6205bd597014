"""Arguments: a checkpoint, and then `faulty` to give Accelerate the scheduler too late."""

import sys

import torch
from accelerate import Accelerator

accelerator = Accelerator(cpu=True)
model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Dropout())
optimizer = torch.optim.AdamW(model.parameters())
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 / (1 + step))
batches = torch.utils.data.DataLoader(torch.arange(96.0).sin().view(24, 4), 4, shuffle=True)
model, optimizer, batches = accelerator.prepare(model, optimizer, batches)
if "faulty" not in sys.argv:
    scheduler = accelerator.prepare(scheduler)
if sys.argv[1:]:
    accelerator.load_state(sys.argv[1])
if "faulty" in sys.argv:
    scheduler = accelerator.prepare(scheduler)
for epoch in range(len(sys.argv) > 1, 4):
    for batch in batches:
        accelerator.backward((model(batch) - batch).square().mean())
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
    accelerator.save_state(f"out/epoch_{epoch}")
