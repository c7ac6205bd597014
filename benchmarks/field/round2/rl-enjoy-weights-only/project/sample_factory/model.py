from torch import nn


class ActorCritic(nn.Module):
    def __init__(self, cfg):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(cfg.obs_size, cfg.hidden_size), nn.ELU())
        self.action_parameterization = nn.Linear(cfg.hidden_size, cfg.obs_size)
        self.critic_linear = nn.Linear(cfg.hidden_size, 1)

    def forward(self, obs):
        core = self.encoder(obs)
        return self.action_parameterization(core), self.critic_linear(core)[:, 0]


def env_step(obs, action):
    moved = obs + 0.3 * action.tanh()
    return moved, -moved.norm(dim=1)
