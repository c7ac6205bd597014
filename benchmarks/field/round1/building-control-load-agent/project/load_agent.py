import building
import torch
from agent import Policy, episode, read_conf

conf = read_conf()
env, policy = building.make(conf), Policy()
policy.load_state_dict(torch.load(conf["model"]))
policy.eval()
runs = [episode(env, policy, conf["seed"] + i, explore=False) for i in range(conf["episodes"])]
_, actions, rewards = (torch.cat(column) for column in zip(*runs, strict=True))
print(f"RESULT {rewards.mean():.4f} {actions.mean():.4f} {actions.std():.4f}")
