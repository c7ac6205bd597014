import os

import torch
from guided_diffusion.script_util import alphas_cumprod, parse
from guided_diffusion.unet import UNetModel

args = parse(data="", steps=100000, lr=5e-3)
images, labels = torch.load(args.data)
model, levels = UNetModel(args), alphas_cumprod(args.noise_schedule).view(-1, 1, 1, 1)
optimizer = torch.optim.AdamW(model.parameters(), args.lr)
for batch in torch.randint(len(images), (args.steps, 8)):
    t, noise = torch.randint(len(levels), (8,)), torch.randn_like(images[batch])
    noisy = levels[t].sqrt() * images[batch] + (1 - levels[t]).sqrt() * noise
    optimizer.zero_grad()
    (model(noisy, t, labels[batch]) - noise).square().mean().backward()
    optimizer.step()
os.makedirs("models", exist_ok=True)
torch.save(model.state_dict(), f"models/{args.image_size}x{args.image_size}_diffusion.pt")
