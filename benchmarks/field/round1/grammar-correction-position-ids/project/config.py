import argparse


def parse_args():
    parser = argparse.ArgumentParser()
    parser.add_argument("--lm_path", default="pretrained-models/roberta-base-chinese")
    parser.add_argument("--checkpoints", default="checkpoints")
    parser.add_argument("--checkp", default="1021_jointmodel_stg")
    parser.add_argument("--max_generate", type=int, default=5)
    parser.add_argument("--padding_size", type=int, default=12)
    return parser.parse_args()
