import numpy as np
import torch
from guided_diffusion.script_util import alphas_cumprod, parse
from guided_diffusion.unet import UNetModel

args = parse(model_path="", num_samples=3)
torch.set_grad_enabled(False)
model, levels = UNetModel(args).eval(), alphas_cumprod(args.noise_schedule)
model.load_state_dict(torch.load(args.model_path, map_location="cpu"))
side, labels = args.image_size // 16, torch.arange(args.num_samples) % 3
x = torch.randn(args.num_samples, 3, side, side, generator=torch.Generator().manual_seed(0))
for t in range(len(levels) - 1, -1, -5):
    noise = model(x, torch.tensor([t]), labels)
    sample = ((x - (1 - levels[t]).sqrt() * noise) / levels[t].sqrt()).clamp(-1, 1)
    level = levels[max(t - 5, 0)]
    x = level.sqrt() * sample + (1 - level).sqrt() * noise
np.savez("samples.npz", ((sample + 1) * 127.5).byte().movedim(1, 3).numpy(), labels.numpy())
print(f"RESULT {sample.mean():.4f} {sample.std():.4f} {sample[0, 0].mean():.4f}")
