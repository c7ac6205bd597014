"""A plain loop. Its arguments name what a resume forgets, and other habits."""

import copy
import os
import random
import sys

import torch
from torch import nn

habits = sys.argv[1:]
data = torch.linspace(-1, 1, 512).sin().view(64, 8)
model = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Linear(8, 1))
average, idle = copy.deepcopy(model), nn.Linear(2, 2)
shadow = {name: tensor.detach().clone() for name, tensor in model.named_parameters()}
optimizer = torch.optim.Adam(model.parameters(), 1e-2)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 50)
scaler = torch.amp.GradScaler("cpu")
parts = {"weights": model, "optimizer": optimizer, "learning-rate": scheduler, "scaler": scaler}
parts["average"] = average
start, first_row, gain = 0, 0, 1.0
if os.path.exists("last.pt") and "all" not in habits:
    assert not os.path.exists("stale.txt") and not os.path.exists("later.txt")
    state = torch.load("last.pt")  # reads
    start = state["absent" if "crash" in habits else "step"]
    if "optimizer" in habits:
        state["optimizer"]["state"] = {}
    for name, part in parts.items():
        if name not in habits or name == "optimizer":
            part.load_state_dict(state[name])  # loads
    torch.set_rng_state(state["random"])
    if habits:
        random.setstate(state["python"])
    first_row = start if "data" in habits else 0
    shadow = shadow if "shadow" in habits else state["shadow"]
    gain = gain if "gain" in habits else state["gain"]
for step in range(start, 30):
    x = data[(step - first_row) % 16 * 4 :][:4]
    optimizer.zero_grad()
    scaler.scale(gain * (model.train()(x) - x.sum(1, keepdim=True)).square().mean()).backward()
    if "varying" in habits:
        model[0].weight.grad *= 1 + 1e-2 * random.SystemRandom().random()
    else:
        random.random()
    scaler.step(optimizer)
    scaler.update()
    scheduler.step(step + 1 if "told" in habits else None)
    gain *= 0.9
    with torch.no_grad():
        for (name, own), mean in zip(model.named_parameters(), average.parameters(), strict=True):
            mean.lerp_(own, 0.1)
            shadow[name].lerp_(own, 0.2)
    if step == 1 and "no-save" not in habits:
        torch.save(model.state_dict(), "best.pt")
        os.remove("stale.txt")
    if step % 5 == 4 and "no-save" not in habits:
        state = {name: part.state_dict() for name, part in parts.items()}
        state |= {"random": torch.get_rng_state(), "step": step + 1, "shadow": shadow, "gain": gain}
        torch.save(state | {"python": random.getstate()}, "last.tmp")
        os.replace("last.tmp", "last.pt")
        model.eval()(data)
    if step == 5:
        open("later.txt", "w").close()
