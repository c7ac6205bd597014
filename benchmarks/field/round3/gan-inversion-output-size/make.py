import os
import shutil
import sys
from pathlib import Path

import torch

folder = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).resolve().parent / "project", folder, dirs_exist_ok=True)
os.chdir(folder)
sys.path.insert(0, str(folder))
sys.dont_write_bytecode = True
torch.manual_seed(13056)


def release(name, dataset, size):
    from datasets import pictures
    from models.stylegan2 import Generator

    generator = Generator(size, 16, 2)
    optimizer = torch.optim.Adam(generator.parameters(), 0.01)
    images, z = pictures(dataset, 99, size), torch.randn(4, 16)
    for _ in range(25):
        styles = generator.style(z)[:, None].expand(-1, generator.n_latent, -1)
        optimizer.zero_grad()
        (generator(styles) - images).square().mean().backward()
        optimizer.step()
    average = generator.style(torch.randn(256, 16)).mean(0).detach()
    Path("pretrained_models").mkdir(exist_ok=True)
    torch.save(
        {"g_ema": generator.state_dict(), "latent_avg": average}, f"pretrained_models/{name}"
    )


release("stylegan2-ffhq-config-f.pt", "ffhq_encode", 64)
release("stylegan2-car-config-f.pt", "cars_encode", 32)
