import sys
from pathlib import Path

import numpy as np
import torch
import yaml
from models.model_factory import model_generator
from PIL import Image

given = {key: yaml.safe_load(value) for key, value in (word.split("=") for word in sys.argv[1:])}
cfg = yaml.safe_load(Path("configs/config.yaml").read_text())
cfg |= (
    yaml.safe_load(Path(f"configs/dataset/{given.get('dataset', 'cub')}.yaml").read_text()) | given
)
torch.manual_seed(cfg["seed"])

files = sorted(Path("data", cfg["name"]).glob("*.png"))
images = torch.from_numpy(np.stack([np.array(Image.open(f)) for f in files])).movedim(3, 1) / 255
model = model_generator(cfg)
optimizer = torch.optim.SGD(model.parameters(), cfg["learning_rate"], cfg["momentum"])
for _ in range(cfg["num_steps"]):
    parts = model(images).softmax(1)
    colours = torch.einsum("nkhw,nchw->kc", parts, images) / parts.sum((0, 2, 3))[:, None]
    loss = 10 * (torch.einsum("nkhw,kc->nchw", parts, colours) - images).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

snapshot = Path("checkpoints", cfg["name"], f"model_{cfg['num_steps']}.pth")
snapshot.parent.mkdir(parents=True, exist_ok=True)
torch.save(
    {
        "iter": cfg["num_steps"],
        "model_state_dict": model.state_dict(),
        "optimizer_state_dict": optimizer.state_dict(),
    },
    snapshot,
)
print(f"RESULT {loss.item():.4f} {parts.amax(1).mean().item():.4f} {parts[:, 0].mean().item():.4f}")
