import torch
from torch import nn


class Forecaster(nn.Module):
    def __init__(self, cfg):
        super().__init__()
        cell = {"lstm": nn.LSTM, "gru": nn.GRU}[cfg.model]
        self.embedding_net = nn.Linear(len(cfg.dynamic_inputs), 8)
        self.rnn = cell(8, cfg.hidden_size, batch_first=True)
        self.dropout = nn.Dropout(cfg.output_dropout)
        self.head = nn.Linear(cfg.hidden_size, 1)

    def forward(self, x):
        states, _ = self.rnn(self.embedding_net(x))
        return self.head(self.dropout(states[:, -1]))[:, 0]


def get_model(cfg):
    model = Forecaster(cfg)
    return torch.compile(model) if cfg.compile else model
