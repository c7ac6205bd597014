import torch
from torch import nn


class EmpiricalNormalization(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.register_buffer("_mean", torch.zeros(size))
        self.register_buffer("_var", torch.ones(size))
        self.register_buffer("count", torch.tensor(0))

    def forward(self, x):
        if self.training:
            self.count += len(x)
            self._mean.lerp_(x.mean(0), len(x) / self.count)
            self._var.lerp_((x - self._mean).square().mean(0), len(x) / self.count)
        return (x - self._mean) / (self._var.sqrt() + 0.01)


class OnPolicyRunner:
    def __init__(self, env, cfg, log_dir):
        self.env, self.cfg, self.log_dir = env, cfg, log_dir
        self.actor = nn.Sequential(
            nn.Linear(2, cfg["hidden"]), nn.ELU(), nn.Linear(cfg["hidden"], 1)
        )
        self.obs_normalizer = (
            EmpiricalNormalization(2) if cfg["empirical_normalization"] else nn.Identity()
        )
        self.optimizer = torch.optim.Adam(self.actor.parameters(), cfg["learning_rate"])

    def learn(self):
        self.log_dir.mkdir(parents=True, exist_ok=True)
        for iteration in range(1, self.cfg["max_iterations"] + 1):
            obs, log_prob, objective = self.env.reset(), 0, 0
            for _ in range(12):
                choice = torch.distributions.Normal(self.actor(self.obs_normalizer(obs)), 0.4)
                actions = choice.sample()
                obs, reward = self.env.step(actions)
                log_prob = 0.8 * log_prob + choice.log_prob(actions)[:, 0]
                objective += (log_prob * (reward - reward.mean())).mean()
            self.optimizer.zero_grad()
            (-objective).backward()
            self.optimizer.step()
            if iteration % self.cfg["save_interval"] == 0:
                state = {
                    "model_state_dict": self.actor.state_dict(),
                    "obs_norm_state_dict": self.obs_normalizer.state_dict(),
                    "optimizer_state_dict": self.optimizer.state_dict(),
                    "iter": iteration,
                }
                torch.save(state, self.log_dir / f"model_{iteration}.pt")

    def load(self, path):
        state = torch.load(path)
        self.actor.load_state_dict(state["model_state_dict"])
        self.obs_normalizer.load_state_dict(state["obs_norm_state_dict"])
        self.optimizer.load_state_dict(state["optimizer_state_dict"])

    def get_inference_policy(self):
        self.obs_normalizer.eval()
        return self.actor.eval()
