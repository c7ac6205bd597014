import argparse

import torch
import utils

parser = argparse.ArgumentParser()
parser.add_argument("--weights", required=True)
parser.add_argument("--arch", default="Uformer")
parser.add_argument("--embed_dim", type=int, default=8)
parser.add_argument("--win_size", type=int, default=8, help="window size of self-attention")
parser.add_argument("--train_ps", type=int, default=128, help="patch size of training sample")
args = parser.parse_args()

model = utils.get_arch(args)
utils.load_checkpoint(model, args.weights)
model.eval()
noisy, clean = utils.patches(0, 128)
with torch.no_grad():
    restored = model(noisy).clamp(0, 1)
print(f"RESULT {-10 * (restored - clean).square().mean().log10():.4f} {restored.mean():.5f}")
