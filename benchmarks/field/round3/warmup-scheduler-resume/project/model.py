from torch import nn


class TokenModel(nn.Module):
    def __init__(self, tokens, width):
        super().__init__()
        self.encoder = nn.Embedding(tokens, width)
        self.rnn = nn.GRU(width, width, batch_first=True)
        self.decoder = nn.Linear(width, tokens)

    def forward(self, ids):
        logits = self.decoder(self.rnn(self.encoder(ids[:, :-1]))[0])
        return nn.functional.cross_entropy(logits.mT, ids[:, 1:])
