import argparse
from pathlib import Path

import torch
import yaml
from dataset import load_split
from models import MolEnc, SpecEncMLP


def setup(split):
    parser = argparse.ArgumentParser()
    parser.add_argument("--dataset", default="NPLIB1")
    name = parser.parse_args().dataset
    params = yaml.safe_load(Path("params.yaml").read_text())
    data = load_split(name, split, params)
    models = {"mol_enc": MolEnc(params, data[0].shape[-1]), "spec_enc": SpecEncMLP(params)}
    paths = {key: Path("data", name, params[f"pretrained_{key}_model"]) for key in models}
    return params, data, models, paths


def load_models(models, paths):
    for key, model in models.items():
        model.load_state_dict(torch.load(paths[key], map_location="cpu"))
        model.eval()


def similarities(models, nodes, graphs, spectra):
    return models["spec_enc"](spectra) @ models["mol_enc"](graphs, nodes).T
