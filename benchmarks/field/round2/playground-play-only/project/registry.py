import torch

TASKS = {
    "CartBalance": {"height": 4.0, "drift": 0.05},
    "CartBalanceWindy": {"height": 4.0, "drift": 0.15},
}


def rl_config(name):
    return {
        "hidden": 16,
        "learning_rate": 0.02,
        "max_iterations": 40 if name == "CartBalance" else 80,
        "save_interval": 20,
        "empirical_normalization": True,
    }


class Env:
    def __init__(self, name, num_envs, seed):
        self.task, self.num_envs = TASKS[name], num_envs
        self.random = torch.Generator().manual_seed(seed)

    def observe(self):
        return torch.stack([self.task["height"] + self.tilt, 10 * self.speed], 1)

    def reset(self):
        self.tilt, self.speed = 0.3 * torch.randn(2, self.num_envs, generator=self.random)
        return self.observe()

    def step(self, actions):
        self.speed = 0.7 * self.speed + self.task["drift"] * self.tilt + 0.2 * actions[:, 0].tanh()
        self.tilt = self.tilt + 0.5 * self.speed
        return self.observe(), (-4 * self.tilt.square()).exp()
