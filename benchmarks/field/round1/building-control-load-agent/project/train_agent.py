import os

import building
import torch
from agent import Policy, episode, read_conf

conf = read_conf()
env, policy = building.make(conf), Policy()
optimizer = torch.optim.Adam(policy.parameters(), conf["learning_rate"])
for _ in range(conf["episodes"]):
    seen, actions, rewards = episode(env, policy, int(torch.randint(2**31, ())), explore=True)
    advantage = rewards.diff(prepend=rewards[:1])
    optimizer.zero_grad()
    (-policy(seen).log_prob(actions)[:, 0] * advantage).mean().backward()
    optimizer.step()
os.makedirs(f"runs/{conf['id']}", exist_ok=True)
torch.save(policy.state_dict(), f"runs/{conf['id']}/model.pth")
