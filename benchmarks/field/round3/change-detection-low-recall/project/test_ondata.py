import argparse

import torch
from dataset import pairs
from models.change_classifier import ChangeClassifier

parser = argparse.ArgumentParser()
parser.add_argument("--dataset", default="whu")
parser.add_argument("--modelpath", required=True)
args = parser.parse_args()

torch.manual_seed(42)
model = ChangeClassifier()
model.load_state_dict(torch.load(args.modelpath), strict=False)
model.eval()
reference, test, mask = pairs(args.dataset, 0)
with torch.no_grad():
    predicted = model(reference, test)
recall = (predicted[mask > 0] > 0.5).float().mean()
print(f"RESULT {recall:.4f} {torch.nn.functional.binary_cross_entropy(predicted, mask):.4f}")
