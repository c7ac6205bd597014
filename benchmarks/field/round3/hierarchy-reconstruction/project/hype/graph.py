import csv

import torch


def read_edges(path):
    with open(path) as file:
        return [(row["id1"], row["id2"]) for row in csv.DictReader(file)]


def load_edge_list(path):
    edges = read_edges(path)
    objects = list(dict.fromkeys(name for edge in edges for name in edge))
    return torch.tensor([[objects.index(name) for name in edge] for edge in edges]), objects


def load_adjacency_matrix(path):
    idmap, adjacency = {}, {}
    for child, parent in sorted(read_edges(path)):
        source = idmap.setdefault(child, len(idmap))
        adjacency.setdefault(source, set()).add(idmap.setdefault(parent, len(idmap)))
    return adjacency


@torch.no_grad()
def eval_reconstruction(adjacency, table, distance):
    ranks, precisions = [], []
    for node, neighbors in adjacency.items():
        order = [i for i in distance(table[node], table).argsort().tolist() if i != node]
        places = [place for place, i in enumerate(order, 1) if i in neighbors]
        ranks += [place - found for found, place in enumerate(places)]
        precisions.append(sum(n / place for n, place in enumerate(places, 1)) / len(places))
    return sum(ranks) / len(ranks), sum(precisions) / len(precisions)
