import logging

import numpy as np
import torch

from .model import ActorCritic, env_step

log = logging.getLogger("rl")


def checkpoint_dir(cfg):
    return cfg.train_dir / cfg.experiment / "checkpoint_p0"


def load_checkpoint(checkpoints, device):
    if not checkpoints:
        log.warning("There is no checkpoint yet")
        return None
    for attempt in range(3):
        try:
            return torch.load(checkpoints[-1], map_location=device)
        except Exception:
            log.exception("Reading %s failed (try %d)", checkpoints[-1], attempt)
    return None


class Learner:
    def __init__(self, cfg):
        self.cfg, self.train_step, self.best_performance = cfg, 0, -1e9
        self.actor_critic = ActorCritic(cfg)
        self.optimizer = torch.optim.Adam(self.actor_critic.parameters(), 0.01)

    def train(self):
        obs = torch.randn(128, self.cfg.obs_size)
        mean, value = self.actor_critic(obs)
        action = (mean + torch.randn_like(mean)).detach()
        _, reward = env_step(obs, action)
        advantage = reward - value
        self.optimizer.zero_grad()
        (
            (action - mean).square().sum(1) * advantage.detach() + advantage.square()
        ).mean().backward()
        self.optimizer.step()
        self.train_step += 1
        self.best_performance = max(self.best_performance, np.mean(reward.tolist()))

    def save(self, prefix):
        state = {
            "train_step": self.train_step,
            "best_performance": self.best_performance,
            "model": self.actor_critic.state_dict(),
            "optimizer": self.optimizer.state_dict(),
        }
        folder = checkpoint_dir(self.cfg)
        folder.mkdir(parents=True, exist_ok=True)
        torch.save(state, folder / f"{prefix}_{self.train_step:09d}_{128 * self.train_step}.pth")
