import torch

from .data import basins
from .modelzoo import get_model


class Tester:
    def __init__(self, cfg, run_dir):
        self.cfg, self.run_dir = cfg, run_dir
        self.model = get_model(cfg).eval()

    def _load_weights(self, epoch):
        pattern = f"model_epoch{epoch:03d}.pt" if epoch else "model_epoch*.pt"
        weights = torch.load(max(self.run_dir.glob(pattern)), map_location="cpu")
        self.model.load_state_dict(weights)

    @torch.no_grad()
    def evaluate(self, epoch):
        self._load_weights(epoch)
        x, observed = basins(self.cfg, 0)
        simulated = self.model(x)
        nse = 1 - (simulated - observed).square().mean() / observed.var()
        print(f"RESULT {nse:.4f} {simulated.mean():.4f} {simulated.max():.4f}")
