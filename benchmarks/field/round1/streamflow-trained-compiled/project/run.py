import argparse
from pathlib import Path

from hydrology.config import read_config
from hydrology.tester import Tester
from hydrology.trainer import train

parser = argparse.ArgumentParser()
parser.add_argument("mode", choices=["train", "evaluate"])
parser.add_argument("--config-file")
parser.add_argument("--run-dir", type=Path)
parser.add_argument("--epoch", type=int)
args = parser.parse_args()
if args.mode == "train":
    train(read_config(args.config_file))
else:
    Tester(read_config(args.run_dir / "config.yml"), args.run_dir).evaluate(args.epoch)
