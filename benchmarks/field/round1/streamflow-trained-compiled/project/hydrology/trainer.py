from pathlib import Path

import torch
import yaml

from .data import basins
from .modelzoo import get_model


def train(cfg):
    torch.manual_seed(0)
    run_dir = Path("runs", cfg.experiment_name)
    run_dir.mkdir(parents=True)
    (run_dir / "config.yml").write_text(yaml.safe_dump(vars(cfg)))
    model = get_model(cfg)
    optimizer = torch.optim.Adam(model.parameters(), cfg.learning_rate)
    for epoch in range(1, cfg.epochs + 1):
        for batch in range(5):
            x, y = basins(cfg, 10 * epoch + batch)
            optimizer.zero_grad()
            (model(x) - y).square().mean().backward()
            optimizer.step()
        torch.save(model.state_dict(), run_dir / f"model_epoch{epoch:03d}.pt")
        torch.save(optimizer.state_dict(), run_dir / f"optimizer_state_epoch{epoch:03d}.pt")
