import argparse
from itertools import pairwise

import dlrm_data_pytorch as dp
import torch
from torch import nn


def sizes(text):
    return [int(part) for part in text.split("-")]


def mlp(widths, last):
    layers = [m for a, b in pairwise(widths) for m in (nn.Linear(a, b), nn.ReLU())]
    return nn.Sequential(*layers[:-1], last)


class DLRM_Net(nn.Module):
    def __init__(self, m_spa, ln_emb, ln_bot, ln_top):
        super().__init__()
        self.emb_l = nn.ModuleList(nn.EmbeddingBag(n, m_spa, mode="sum") for n in ln_emb)
        self.bot_l = mlp(ln_bot, nn.ReLU())
        pairs = len(ln_emb) * (len(ln_emb) + 1) // 2
        self.top_l = mlp([ln_bot[-1] + pairs, *ln_top], nn.Sigmoid())

    def forward(self, dense, sparse):
        x = self.bot_l(dense)
        t = torch.stack([x, *(e(sparse[:, i, None]) for i, e in enumerate(self.emb_l))], 1)
        i, j = torch.tril_indices(t.shape[1], t.shape[1], -1)
        return self.top_l(torch.cat([x, (t @ t.mT)[:, i, j]], 1))[:, 0]


parser = argparse.ArgumentParser()
parser.add_argument("--arch-sparse-feature-size", type=int, default=2)
parser.add_argument("--arch-embedding-size", default="4-3-2")
parser.add_argument("--arch-mlp-bot", default="4-3-2")
parser.add_argument("--arch-mlp-top", default="4-2-1")
parser.add_argument("--data-generation", choices=["random", "dataset"], default="random")
parser.add_argument("--raw-data-file", default="")
parser.add_argument("--max-ind-range", type=int, default=-1)
parser.add_argument("--data-sub-sample-rate", type=float, default=0.0)
parser.add_argument("--mlperf-bin-loader", action="store_true")
parser.add_argument("--loss-function", choices=["mse", "bce"], default="mse")
parser.add_argument("--learning-rate", type=float, default=0.01)
parser.add_argument("--nepochs", type=int, default=30)
parser.add_argument("--numpy-rand-seed", type=int, default=123)
parser.add_argument("--inference-only", action="store_true")
parser.add_argument("--save-model", default="")
parser.add_argument("--load-model", default="")
args = parser.parse_args()
torch.manual_seed(args.numpy_rand_seed)

ln_bot = sizes(args.arch_mlp_bot)
if args.data_generation == "dataset":
    dense, sparse, target, ln_emb = dp.criteo(args)
else:
    dense, sparse, target, ln_emb = dp.random_data(ln_bot[0], sizes(args.arch_embedding_size))
dlrm = DLRM_Net(args.arch_sparse_feature_size, ln_emb, ln_bot, sizes(args.arch_mlp_top))
loss_fn = nn.BCELoss() if args.loss_function == "bce" else nn.MSELoss()
if args.load_model:
    ld_model = torch.load(args.load_model, map_location="cpu")
    dlrm.load_state_dict(ld_model["state_dict"])

cut = len(target) * 4 // 5
if not args.inference_only:
    optimizer = torch.optim.SGD(dlrm.parameters(), args.learning_rate)
    for _ in range(args.nepochs):
        optimizer.zero_grad()
        loss_fn(dlrm(dense[:cut], sparse[:cut]), target[:cut]).backward()
        optimizer.step()
    if args.save_model:
        state = {"state_dict": dlrm.state_dict(), "opt_state_dict": optimizer.state_dict()}
        torch.save({"epoch": args.nepochs, **state}, args.save_model)
with torch.no_grad():
    clicks = dlrm(dense[cut:], sparse[cut:])
print(f"RESULT {loss_fn(clicks, target[cut:]):.4f} {clicks.mean():.4f}")
