from torch import nn


class Tagger(nn.Module):
    def __init__(self, num_labels, need_birnn=True, vocab_size=32, rnn_dim=8):
        super().__init__()
        self.embeddings = nn.Embedding(vocab_size, 2 * rnn_dim)
        self.birnn = (
            nn.LSTM(2 * rnn_dim, rnn_dim, bidirectional=True, batch_first=True)
            if need_birnn
            else None
        )
        self.dropout = nn.Dropout(0.1)
        self.hidden2tag = nn.Linear(2 * rnn_dim, num_labels)

    def forward(self, ids):
        states = self.embeddings(ids)
        if self.birnn is not None:
            states = self.birnn(states)[0]
        return self.hidden2tag(self.dropout(states))
