from torch import nn


class SynthesizerTrn(nn.Module):
    def __init__(self, n_vocab, hidden_channels, spec_channels):
        super().__init__()
        self.emb = nn.Embedding(n_vocab, hidden_channels)
        self.enc_p = nn.Conv1d(hidden_channels, hidden_channels, 3, padding=1)
        self.dec = nn.Conv1d(hidden_channels, spec_channels, 3, padding=1)

    def forward(self, ids):
        return self.dec(self.enc_p(self.emb(ids).mT).relu()).mT
