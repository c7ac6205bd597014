import argparse

import torch
from agent import Agent
from env import GAMES, Env

parser = argparse.ArgumentParser(description="Rainbow")
parser.add_argument("--id", default="default")
parser.add_argument("--seed", type=int, default=123)
parser.add_argument("--game", choices=GAMES, default="space_invaders")
parser.add_argument("--T-max", type=int, default=5000)
parser.add_argument("--history-length", type=int, default=4)
parser.add_argument("--architecture", choices=["canonical", "data-efficient"], default="canonical")
parser.add_argument("--hidden-size", type=int, default=64)
parser.add_argument("--noisy-std", type=float, default=0.1)
parser.add_argument("--atoms", type=int, default=51)
parser.add_argument("--V-min", type=float, default=-10)
parser.add_argument("--V-max", type=float, default=10)
parser.add_argument("--learning-rate", type=float, default=0.005)
parser.add_argument("--model", help="Pretrained model (state dict)")
parser.add_argument("--evaluate", action="store_true")
args = parser.parse_args()
torch.manual_seed(args.seed)

env = Env(args)
dqn = Agent(args, env)
state, rewards, qs = env.reset(), [], []
dqn.online_net.train(not args.evaluate)
for _ in range(20 if args.evaluate else args.T_max):
    q, action = dqn.q_values(state).max(0)
    next_state, reward = env.step(int(action))
    if not args.evaluate:
        dqn.learn(state, action, reward)
    state = next_state
    rewards.append(reward)
    qs.append(float(q))
if args.evaluate:
    print(f"RESULT {sum(rewards):.1f} {sum(qs):.4f} {max(qs):.4f}")
else:
    dqn.save(f"results/{args.id}")
