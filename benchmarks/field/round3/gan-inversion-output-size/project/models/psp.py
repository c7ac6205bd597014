import math

import torch
from models.stylegan2 import Generator
from torch import nn


class PSP(nn.Module):
    def __init__(self, opts):
        super().__init__()
        self.opts = opts
        self.n_styles = 2 * int(math.log2(opts.output_size)) - 2
        self.encoder = nn.Sequential(
            nn.Conv2d(6, 8, 4, 4), nn.PReLU(8), nn.Flatten(), nn.Linear(128, 16 * self.n_styles)
        )
        self.decoder = Generator(opts.output_size, 16, 2, channel_multiplier=2)
        self.face_pool = nn.AdaptiveAvgPool2d(16)
        self.load_weights()

    def load_weights(self):
        if self.opts.checkpoint_path:
            ckpt = torch.load(self.opts.checkpoint_path, map_location="cpu")
            self.load_state_dict(ckpt["state_dict"])
        else:
            print(f"Loading decoder weights from {self.opts.stylegan_weights}")
            ckpt = torch.load(self.opts.stylegan_weights, map_location="cpu")
            self.decoder.load_state_dict(ckpt["g_ema"], strict=True)
        self.latent_avg = ckpt["latent_avg"]

    def forward(self, x, latent=None):
        codes = self.encoder(x).view(len(x), self.n_styles, -1)
        if latent is not None:
            codes = codes + latent
        elif self.opts.start_from_latent_avg:
            codes = codes + self.latent_avg
        return self.face_pool(self.decoder(codes)), codes
