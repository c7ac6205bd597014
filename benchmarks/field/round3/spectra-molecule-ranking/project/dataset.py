import json
from pathlib import Path

import torch


def atom_features(symbol, degree, params):
    features = [symbol == element for element in params["element_list"]]
    if params["atom_feature"] in ("medium", "full"):
        features += [degree == d for d in range(6)]
    if params["atom_feature"] == "full":
        features += [symbol in ("F", "Cl", "Br", "I"), symbol in ("N", "O")]
    return features


def load_split(name, split, params):
    rows = json.loads(Path("data", name, f"{split}.json").read_text())
    nodes, graphs = [], []
    for row in rows:
        adjacency = torch.eye(len(row["atoms"]))
        for a, b in row["bonds"]:
            adjacency[a, b] = adjacency[b, a] = 1
        degrees = adjacency.sum(1, keepdim=True)
        pairs = zip(row["atoms"], degrees, strict=True)
        nodes.append([atom_features(symbol, int(d) - 1, params) for symbol, d in pairs])
        graphs.append(adjacency / degrees)
    spectra = torch.tensor([row["spectrum"] for row in rows])
    return torch.tensor(nodes).float(), torch.stack(graphs), spectra
