import argparse


def parse_args():
    parser = argparse.ArgumentParser()
    parser.add_argument("--ann_path", default="data/iu_xray/annotation.json")
    parser.add_argument("--threshold", type=int, default=3, help="least count of a known word")
    parser.add_argument("--d_model", type=int, default=16)
    parser.add_argument("--d_vf", type=int, default=12)
    parser.add_argument("--save_dir", default="results")
    parser.add_argument("--load")
    return parser.parse_args()
