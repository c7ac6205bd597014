from pathlib import Path

import arch
import torch
from torch.nn import functional as F


class Engine:
    def __init__(self, opt):
        self.opt, self.epoch, self.iterations = opt, 0, 0
        self.network = getattr(arch, opt.inet)(6 if opt.hyper else 3)
        self.optimizer_G = torch.optim.Adam(self.network.parameters(), opt.lr)
        if opt.resume:
            self.load(opt.weight_path)

    def forward(self, image):
        if self.opt.hyper:
            image = torch.cat([image, F.avg_pool2d(image, 5, 1, 2)], 1)
        return self.network(image)

    def train(self, batches):
        self.network.train()
        for image, scene, glare in batches:
            out_t, out_r = self.forward(image)
            self.optimizer_G.zero_grad()
            (F.mse_loss(out_t, scene) + F.mse_loss(out_r, glare)).backward()
            self.optimizer_G.step()
            self.iterations += 1
        self.epoch += 1

    @torch.no_grad()
    def test(self, image):
        self.network.eval()
        return self.forward(image)

    def state_dict(self):
        return {
            "weight": self.network.state_dict(),
            "epoch": self.epoch,
            "iterations": self.iterations,
            "opt_g": self.optimizer_G.state_dict(),
        }

    def save(self, label):
        folder = Path(self.opt.checkpoints_dir, self.opt.name, "weights")
        folder.mkdir(parents=True, exist_ok=True)
        torch.save(self.state_dict(), folder / f"{self.opt.name}_{label}.pt")

    def load(self, path):
        state_dict = torch.load(path, map_location="cpu")
        self.network.load_state_dict(state_dict)
