import torch
from torch import nn


class CNN(nn.Module):
    def __init__(self, vocab_size, width, n_filters, filter_sizes, output_dim, dropout, pad_idx):
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, width, padding_idx=pad_idx)
        self.convs = nn.ModuleList(nn.Conv2d(1, n_filters, (n, width)) for n in filter_sizes)
        self.fc = nn.Linear(len(filter_sizes) * n_filters, output_dim)
        self.dropout = nn.Dropout(dropout)

    def classify(self, embedded):
        pooled = [conv(embedded[:, None]).relu().amax((2, 3)) for conv in self.convs]
        return self.fc(self.dropout(torch.cat(pooled, 1)))[:, 0]

    def forward(self, text):
        return self.classify(self.embedding(text))
