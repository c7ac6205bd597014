import argparse
from pathlib import Path

import registry
import torch
from runner import OnPolicyRunner

parser = argparse.ArgumentParser()
parser.add_argument("--env_name", choices=registry.TASKS, required=True)
parser.add_argument("--suffix", default="run")
parser.add_argument("--play_only", action="store_true")
parser.add_argument("--load_run_name")
parser.add_argument("--checkpoint_num", default="*")
parser.add_argument("--seed", type=int, default=1)
args = parser.parse_args()

env = registry.Env(args.env_name, 8 if args.play_only else 256, args.seed)
runner = OnPolicyRunner(
    env, registry.rl_config(args.env_name), Path("logs", f"{args.env_name}-{args.suffix}")
)
if args.load_run_name:
    found = Path("logs", args.load_run_name).glob(f"model_{args.checkpoint_num}.pt")
    runner.load(max(found, key=lambda path: int(path.stem.split("_")[1])))
if args.play_only:
    policy, obs, rewards = runner.get_inference_policy(), env.reset(), []
    with torch.no_grad():
        for _ in range(12):
            actions = policy(obs)
            obs, reward = env.step(actions)
            rewards.append(reward)
    print(f"RESULT {torch.stack(rewards).sum(0).mean():.4f} {actions.mean():.4f}")
else:
    runner.learn()
