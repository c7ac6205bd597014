import argparse

import numpy as np
import torch
from src.agent import Agent
from src.utils import CENTRES, Env

parser = argparse.ArgumentParser()
parser.add_argument("--env-name", choices=CENTRES, default="FetchPush")
parser.add_argument("--critic", choices=["monolithic", "asym-max"], default="monolithic")
parser.add_argument("--dim-hidden", type=int, default=32)
parser.add_argument("--n-epochs", type=int, default=120)
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--clip-range", type=float, default=5)
parser.add_argument("--seed", type=int, default=100)
parser.add_argument("--save-dir", default="results")
parser.add_argument("--eval", action="store_true")
args = parser.parse_args()
args.experiment_name = f"{args.env_name}_her_{args.critic}_lr{args.lr}_sd{args.seed}"
torch.manual_seed(args.seed)

agent = Agent(args, Env(args.env_name, np.random.default_rng(args.seed)))
if args.eval:
    agent.load_model()
else:
    agent.learn()
print("RESULT {:.4f} {:.4f} {:.4f}".format(*agent.eval_agent()))
