from torch import nn


class M3GNet(nn.Module):
    def __init__(self, element_types, units=16, nblocks=2, cutoff=5.0, is_intensive=False):
        super().__init__()
        self.cutoff, self.is_intensive = cutoff, is_intensive
        self.embedding = nn.Embedding(len(element_types), units)
        self.graph_layers = nn.ModuleList(
            nn.Sequential(nn.Linear(units, units), nn.SiLU()) for _ in range(nblocks)
        )
        self.final_layer = nn.Linear(units, 1)

    def forward(self, species, distances):
        bonds = (1 - distances / self.cutoff).clamp(min=0) ** 2
        h = self.embedding(species)
        for layer in self.graph_layers:
            h = h + layer(bonds @ h)
        energies = self.final_layer(h)[..., 0]
        return energies.mean(1) if self.is_intensive else energies.sum(1)
