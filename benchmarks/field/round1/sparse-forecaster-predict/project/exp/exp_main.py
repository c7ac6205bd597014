import os

import numpy as np
import torch
from data_provider.data_loader import Series
from models.sparse_tsf import Model


class ExpMain:
    def __init__(self, args):
        self.args, self.model = args, Model(args)

    def train(self, setting):
        lengths = [self.args.seq_len, self.args.pred_len]
        x, y = Series(self.args, "train").windows(sum(lengths)).split(lengths, 1)
        optimizer = torch.optim.Adam(self.model.parameters(), 0.02)
        for _ in range(self.args.train_epochs):
            optimizer.zero_grad()
            (self.model(x) - y).square().mean().backward()
            optimizer.step()
        os.makedirs(f"checkpoints/{setting}", exist_ok=True)
        torch.save(self.model.state_dict(), f"checkpoints/{setting}/checkpoint.pth")

    @torch.no_grad()
    def predict(self, setting):
        data = Series(self.args, "pred")
        self.model.load_state_dict(torch.load(f"checkpoints/{setting}/checkpoint.pth"))
        self.model.eval()
        forecast = self.model(data.windows(self.args.seq_len)[-1:])[0]
        os.makedirs(f"results/{setting}", exist_ok=True)
        np.save(f"results/{setting}/real_prediction.npy", forecast.numpy())
        print(f"RESULT {forecast[0, 0]:.4f} {forecast[5, 0]:.4f} {forecast[-1, -1]:.4f}")
