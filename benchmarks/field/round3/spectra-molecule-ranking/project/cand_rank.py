import torch
from utils import load_models, setup, similarities

params, data, models, paths = setup("test")
load_models(models, paths)
with torch.no_grad():
    scores = similarities(models, *data)
ranks = (scores >= scores.diag()[:, None]).sum(1).float()
print(f"RESULT {ranks.mean():.4f} {scores.diag().mean():.4f}")
