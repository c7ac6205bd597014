import torch

from .cfg import parse_args
from .learner import checkpoint_dir, load_checkpoint
from .model import ActorCritic, env_step

cfg = parse_args()
actor_critic = ActorCritic(cfg).eval().requires_grad_(False)
prefix = {"latest": "checkpoint", "best": "best"}[cfg.load_checkpoint_kind]
checkpoint = load_checkpoint(sorted(checkpoint_dir(cfg).glob(f"{prefix}_*")), "cpu")
actor_critic.load_state_dict(checkpoint["model"])
obs, total = torch.linspace(-2, 2, 3 * cfg.obs_size).view(3, -1), 0
for _ in range(10):
    action, value = actor_critic(obs)
    obs, reward = env_step(obs, action)
    total += reward.mean()
print(f"RESULT {total:.4f} {value.mean():.4f}")
