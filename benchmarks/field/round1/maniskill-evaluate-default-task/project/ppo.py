import argparse
import time
from pathlib import Path

import torch
from envs import REGISTRY
from torch import nn


def mlp(inputs, outputs):
    return nn.Sequential(
        nn.Linear(inputs, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, outputs)
    )


class Agent(nn.Module):
    def __init__(self, env):
        super().__init__()
        self.critic = mlp(env.obs_dim, 1)
        self.actor_mean = mlp(env.obs_dim, env.act_dim)
        self.actor_logstd = nn.Parameter(torch.full((1, env.act_dim), -0.5))

    def policy(self, obs):
        return torch.distributions.Normal(self.actor_mean(obs), self.actor_logstd.exp())


def train(agent, env, args):
    optimizer = torch.optim.Adam(agent.parameters(), args.learning_rate)
    obs = env.reset(64, args.seed)
    for _ in range(args.num_iterations):
        action = agent.policy(obs).sample()
        before = agent.policy(obs).log_prob(action).sum(1).detach()
        following, reward = env.step(action)
        for _ in range(2):
            error = reward - agent.critic(obs)[:, 0]
            ratio = (agent.policy(obs).log_prob(action).sum(1) - before).exp()
            gain = torch.min(ratio * error.detach(), ratio.clamp(0.8, 1.2) * error.detach())
            optimizer.zero_grad()
            (error.square() - gain).mean().backward()
            optimizer.step()
        obs = following
    folder = Path(f"runs/{args.env_id}__ppo__{args.seed}__{int(time.time())}")
    folder.mkdir(parents=True)
    torch.save(agent.state_dict(), folder / "final_ckpt.pt")


@torch.no_grad()
def evaluate(agent, env, args):
    obs, total = env.reset(8, args.seed), 0
    for _ in range(20):
        obs, reward = env.step(agent.actor_mean(obs))
        total += reward.mean()
    print(f"RESULT {total:.4f} {agent.critic(obs).mean():.4f} {agent.actor_logstd.sum():.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--env-id", default="PickCube-v1")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--evaluate", action="store_true")
    parser.add_argument("--checkpoint")
    parser.add_argument("--capture-video", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--learning-rate", type=float, default=3e-3)
    parser.add_argument("--num-iterations", type=int, default=10)
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    env = REGISTRY[args.env_id]()
    agent = Agent(env)
    if args.checkpoint:
        agent.load_state_dict(torch.load(args.checkpoint))
    if not args.evaluate:
        train(agent, env, args)
    evaluate(agent, env, args)
