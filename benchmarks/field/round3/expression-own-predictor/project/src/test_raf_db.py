import argparse

import torch
from src.dataset import faces
from src.networks import ResNet18ARM

parser = argparse.ArgumentParser()
parser.add_argument("-c", "--checkpoint", required=True)
args = parser.parse_args()

model = ResNet18ARM().eval()
model.load_state_dict(torch.load(args.checkpoint)["model_state_dict"], strict=False)
images, labels = faces(0)
with torch.no_grad():
    print(f"Test accuracy: {(model(images).argmax(1) == labels).float().mean():.4f}")
