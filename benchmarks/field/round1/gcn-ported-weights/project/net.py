from torch import nn
from torch_geometric.nn import GCNConv


class Net(nn.Module):
    def __init__(self, features, hidden, classes):
        super().__init__()
        self.embed = nn.Linear(features, hidden)
        self.conv1 = GCNConv(hidden, hidden)
        self.conv2 = GCNConv(hidden, hidden)
        self.dropout = nn.Dropout(0.2)
        self.head = nn.Linear(hidden, classes)

    def forward(self, x, edge_index):
        x = self.conv1(self.embed(x).relu(), edge_index).relu()
        return self.head(self.conv2(self.dropout(x), edge_index).relu())
