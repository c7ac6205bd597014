import os

import torch
from config import parse_args
from model import JointModel


def evaluate(args):
    model = JointModel(args)
    path = os.path.join(args.checkpoints, args.checkp, "checkpoint.pt")
    params = torch.load(path, map_location="cpu")["model"]
    model.load_state_dict(params)
    model.eval()
    ids = (torch.arange(3 * args.padding_size) * 7 % 63 + 1).view(3, -1)
    with torch.no_grad():
        print("RESULT", *(f"{out.amax(-1).sum():.4f}" for out in model(ids)))


if __name__ == "__main__":
    evaluate(parse_args())
