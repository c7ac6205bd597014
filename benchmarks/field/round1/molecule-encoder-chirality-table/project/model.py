from ogb.utils.features import get_atom_feature_dims
from torch import nn


class AtomEncoder(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.atom_embedding_list = nn.ModuleList(
            nn.Embedding(n, dim) for n in get_atom_feature_dims()
        )

    def forward(self, x):
        return sum(table(x[..., i]) for i, table in enumerate(self.atom_embedding_list))


class Tokenizer(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.x_embedding = AtomEncoder(dim)
        self.norm = nn.LayerNorm(dim)

    def forward(self, x):
        return self.norm(self.x_embedding(x))


class Encoder(nn.Module):
    def __init__(self, dim, layers):
        super().__init__()
        self.tokenizer = Tokenizer(dim)
        self.gnns = nn.ModuleList(nn.Linear(dim, dim) for _ in range(layers))

    def forward(self, x, adjacency):
        h = self.tokenizer(x)
        for layer in self.gnns:
            h = layer(h + adjacency @ h).relu()
        return h
