import torch

REGISTRY = {}


def register_env(name):
    def add(cls):
        REGISTRY[name] = cls
        return cls

    return add


class BaseEnv:
    goal = 0.5

    def reset(self, num_envs, seed):
        rng = torch.Generator().manual_seed(seed)
        self.state = torch.randn(num_envs, self.obs_dim, generator=rng)
        return self.state

    def step(self, action):
        push = torch.nn.functional.pad(action.clamp(-1, 1), (0, self.obs_dim - self.act_dim))
        self.state = 0.9 * self.state + 0.2 * push
        return self.state, -(self.state - self.goal).square().mean(1)


@register_env("PickCube-v1")
class PickCube(BaseEnv):
    obs_dim, act_dim = 42, 8


@register_env("PushCube-v1")
class PushCube(BaseEnv):
    obs_dim, act_dim, goal = 35, 8, -0.3


@register_env("Bimanual_Allegro_Cube")
class BimanualCube(BaseEnv):
    obs_dim, act_dim, goal = 101, 44, 0.2
