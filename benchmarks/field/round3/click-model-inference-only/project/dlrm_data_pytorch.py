import numpy as np
import torch


def criteo(args):
    rng = np.random.default_rng(args.numpy_rand_seed)
    rows = np.loadtxt(args.raw_data_file, dtype=np.int64)
    if args.mlperf_bin_loader:
        rows = rng.permutation(rows)
    rows = rows[(rows[:, 0] == 1) | (rng.random(len(rows)) >= args.data_sub_sample_rate)]
    if args.max_ind_range > 0:
        rows[:, 14:] %= args.max_ind_range
    columns, counts = [], []
    for column in rows[:, 14:].T:
        ids = {}
        columns.append([ids.setdefault(value, len(ids)) for value in column])
        counts.append(len(ids))
    rows = torch.from_numpy(rows).float()
    return rows[:, 1:14].log1p(), torch.tensor(columns).T, rows[:, 0], counts


def random_data(width, counts):
    sparse = torch.stack([torch.randint(count, (64,)) for count in counts], 1)
    return torch.rand(64, width), sparse, torch.rand(64).round(), counts
