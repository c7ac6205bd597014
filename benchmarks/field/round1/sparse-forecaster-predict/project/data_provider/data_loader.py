import numpy as np
import torch


class Series:
    def __init__(self, args, flag, scale=True):
        raw = torch.tensor(
            np.loadtxt(f"dataset/{args.data_path}", delimiter=",", skiprows=1)
        ).float()
        if flag == "train":
            raw = raw[: int(0.7 * len(raw))]
        self.mean, self.std = (raw.mean(0), raw.std(0)) if scale else (0, 1)
        self.values = (raw - self.mean) / self.std

    def windows(self, length):
        return self.values.unfold(0, length, 1).mT

    def inverse_transform(self, values):
        return values * self.std + self.mean
