from pathlib import Path

import torch
from torch import nn

from darts.dataprocessing.encoders import CyclicEncoder
from darts.utils.windows import sliding


class BlockModel:
    def __init__(self, input_chunk_length, model_name, hidden_size=16, period=12):
        self.length, self.model_name, self.hidden_size = input_chunk_length, model_name, hidden_size
        self.encoders = CyclicEncoder(period)
        self.model = None

    def _create_model(self):
        self.model = nn.Sequential(
            nn.Linear(self.length + 2, self.hidden_size), nn.ReLU(), nn.Linear(self.hidden_size, 1)
        )

    def _forward(self, windows, index):
        return self.model(torch.cat([windows, self.encoders.encode(index)], -1))[..., 0]

    def fit(self, series, epochs):
        folder = Path("darts_logs", self.model_name)
        (folder / "checkpoints").mkdir(parents=True)
        torch.save(self, folder / "_model.pth.tar")
        self._create_model()
        optimizer = torch.optim.Adam(self.model.parameters(), 0.01)
        windows, following = sliding(series, self.length)
        for _ in range(epochs):
            forecast = self._forward(windows, torch.arange(self.length, len(series)))
            optimizer.zero_grad()
            (forecast - following).square().mean().backward()
            optimizer.step()
        state = {"epoch": epochs - 1, "state_dict": self.model.state_dict()}
        torch.save(state, folder / f"checkpoints/last-epoch={epochs - 1}.ckpt")

    @torch.no_grad()
    def predict(self, n, series):
        for _ in range(n):
            step = self._forward(series[-self.length :], torch.tensor(len(series)))
            series = torch.cat([series, step[None]])
        return series[-n:]

    @staticmethod
    def load_from_checkpoint(model_name):
        folder = Path("darts_logs", model_name)
        forecaster = torch.load(folder / "_model.pth.tar", weights_only=False)
        forecaster._create_model()
        checkpoint = torch.load(max(folder.glob("checkpoints/last-*")))
        forecaster.model.load_state_dict(checkpoint["state_dict"])
        return forecaster
