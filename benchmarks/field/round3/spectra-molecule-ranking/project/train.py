import torch
from utils import setup, similarities

torch.manual_seed(2023)
params, data, models, paths = setup("train")
weights = [p for model in models.values() for p in model.parameters()]
optimizer = torch.optim.Adam(weights, params["contr_lr"])
for _ in range(params["num_epoch_contr"]):
    scores = similarities(models, *data) / params["contr_temp"]
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(scores, torch.arange(len(scores))).backward()
    optimizer.step()
for key, model in models.items():
    torch.save(model.state_dict(), paths[key])
