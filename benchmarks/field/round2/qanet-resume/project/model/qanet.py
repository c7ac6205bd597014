import torch
from torch import nn


class QANet(nn.Module):
    def __init__(self, d_model, words=10):
        super().__init__()
        self.emb = nn.Embedding(words, d_model)
        self.emb_enc = nn.Conv1d(d_model, d_model, 3, padding=1)
        self.cq_resizer = nn.Linear(3 * d_model, d_model)
        self.pointer = nn.Linear(d_model, 1, bias=False)

    def encode(self, ids):
        x = self.emb(ids)
        return x + self.emb_enc(x.mT).mT.relu()

    def forward(self, context, question):
        c, q = self.encode(context), self.encode(question)
        attended = (c @ q.mT).softmax(-1) @ q
        return self.pointer(self.cq_resizer(torch.cat([c, attended, c * attended], -1)).relu())[
            ..., 0
        ]
