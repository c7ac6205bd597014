import argparse
from pathlib import Path

ENVS = {"point_mass": 4, "point_mass_3d": 6}


def parse_args():
    parser = argparse.ArgumentParser()
    parser.add_argument("--env", choices=ENVS, required=True)
    parser.add_argument("--experiment", default="default_experiment")
    parser.add_argument("--train_dir", type=Path, default="train_dir")
    parser.add_argument("--hidden_size", type=int, default=24)
    parser.add_argument("--load_checkpoint_kind", choices=["latest", "best"], default="latest")
    cfg = parser.parse_args()
    cfg.obs_size = ENVS[cfg.env]
    return cfg
