import argparse


def parse():
    parser = argparse.ArgumentParser()
    parser.add_argument("--name", default="experiment")
    parser.add_argument("--inet", default="dsrnet_s")
    parser.add_argument("--hyper", action="store_true", help="add coarse features to the input")
    parser.add_argument("--resume", action="store_true")
    parser.add_argument("--weight_path")
    parser.add_argument("--checkpoints_dir", default="checkpoints")
    parser.add_argument("--nEpochs", type=int, default=40)
    parser.add_argument("--lr", type=float, default=0.01)
    return parser.parse_args()
