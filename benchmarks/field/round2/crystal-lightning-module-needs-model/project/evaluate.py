import torch
from matgl.training import ModelLightningModule
from structures import load_structures

best = ModelLightningModule.load_from_checkpoint("checkpoints/best.ckpt")
species, distances, energies = load_structures(1, 12)
with torch.no_grad():
    predicted = best.eval()(species, distances)
print(f"RESULT {(predicted - energies).abs().mean():.4f} {predicted.sum():.4f}")
