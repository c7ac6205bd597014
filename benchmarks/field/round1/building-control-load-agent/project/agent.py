import argparse
import json
from pathlib import Path

import torch
from torch import nn


def read_conf():
    parser = argparse.ArgumentParser()
    parser.add_argument("-conf", required=True)
    return json.loads(Path(parser.parse_args().conf).read_text())


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.policy_net = nn.Sequential(nn.Linear(4, 16), nn.Tanh())
        self.action_net = nn.Linear(16, 1)

    def forward(self, observation):
        return torch.distributions.Normal(self.action_net(self.policy_net(observation)), 0.3)


@torch.no_grad()
def episode(env, policy, seed, explore):
    observation, done, steps = env.reset(seed=seed)[0], False, []
    while not done:
        seen = torch.tensor(observation, dtype=torch.float32)
        action = policy(seen).sample() if explore else policy(seen).mean
        observation, reward, _, done, _ = env.step(action.numpy())
        steps.append((seen, action, torch.tensor(reward)))
    return [torch.stack(column) for column in zip(*steps, strict=True)]
