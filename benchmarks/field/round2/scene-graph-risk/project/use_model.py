import torch
from learning.config import configuration
from learning.mrgcn import MRGCN

config = configuration()
torch.manual_seed(config["seed"])
actors, relations, risky = torch.load(config["data"])
model = MRGCN(**config["model_configuration"])
model.load_state_dict(torch.load(config["model_load_path"]))
with torch.no_grad():
    risk = model.eval()(actors, relations).softmax(1)[:, 1]
accuracy = ((risk > 0.5) == risky).float().mean()
print(f"RESULT {accuracy:.4f} {risk.mean():.4f} {risk.std():.4f}")
