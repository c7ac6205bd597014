import argparse

import torch
from hype.graph import eval_reconstruction, load_adjacency_matrix
from hype.manifolds import MANIFOLDS

parser = argparse.ArgumentParser()
parser.add_argument("file", help="Path to checkpoint")
parser.add_argument("-sample", type=int, help="Evaluate only this many nodes")
args = parser.parse_args()

chkpnt = torch.load(args.file)
dset = chkpnt["conf"]["dset"]
adjacency = dict(list(load_adjacency_matrix(dset).items())[: args.sample])
distance = MANIFOLDS[chkpnt["conf"]["manifold"]]
mean_rank, mean_precision = eval_reconstruction(adjacency, chkpnt["embeddings"], distance)
print(f"RESULT {mean_rank:.4f} {mean_precision:.4f}")
