import argparse
from pathlib import Path

import torch
from datasets import DATASETS, pictures
from models.psp import PSP

parser = argparse.ArgumentParser()
parser.add_argument("--exp_dir", required=True)
parser.add_argument("--dataset_type", default="ffhq_encode", choices=list(DATASETS))
parser.add_argument("--output_size", type=int, default=64, help="Output size of generator")
parser.add_argument("--stylegan_weights", default="pretrained_models/stylegan2-ffhq-config-f.pt")
parser.add_argument("--checkpoint_path")
parser.add_argument("--start_from_latent_avg", action="store_true")
parser.add_argument("--n_iters_per_batch", type=int, default=5)
parser.add_argument("--max_steps", type=int, default=6)
parser.add_argument("--learning_rate", type=float, default=0.003)
opts = parser.parse_args()

torch.manual_seed(0)
net = PSP(opts)
net.decoder.requires_grad_(False)
optimizer = torch.optim.Adam(net.encoder.parameters(), opts.learning_rate)
for step in range(opts.max_steps):
    x = pictures(opts.dataset_type, step)
    y_hat, latent = torch.zeros_like(x), None
    optimizer.zero_grad()
    for _ in range(opts.n_iters_per_batch):
        y_hat, latent = net(torch.cat([x, y_hat], 1), latent)
        loss = (y_hat - x).square().mean()
        loss.backward()
        y_hat, latent = y_hat.detach(), latent.detach()
    optimizer.step()
Path(opts.exp_dir).mkdir(exist_ok=True)
saved = {"state_dict": net.state_dict(), "opts": vars(opts), "latent_avg": net.latent_avg}
torch.save(saved, Path(opts.exp_dir, f"iteration_{opts.max_steps}.pt"))
print(f"RESULT {loss.item():.4f} {y_hat.std():.4f}")
