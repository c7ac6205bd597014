import os

import torch
from learning.config import configuration
from learning.mrgcn import MRGCN

config = configuration()
actors, relations, risky = torch.load(config["data"])
model = MRGCN(**config["model_configuration"])
optimizer = torch.optim.Adam(model.parameters(), config["learning_rate"])
for _ in range(config["epochs"]):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(actors, relations), risky).backward()
    optimizer.step()
os.makedirs(os.path.dirname(config["model_save_path"]), exist_ok=True)
torch.save(model.state_dict(), config["model_save_path"])
