import pytorch_lightning as pl
import torch
from torch import nn

from voicefixer.tools import FDomainHelper


class VoiceFixer(pl.LightningModule):
    def __init__(self, channels, hidden=24, lr=0.01):
        super().__init__()
        self.save_hyperparameters()
        self.f_helper = FDomainHelper()
        self.generator = nn.Sequential(
            nn.BatchNorm1d(33 * channels),
            nn.Conv1d(33 * channels, hidden, 3, padding=1),
            nn.LeakyReLU(),
            nn.Conv1d(hidden, 33 * channels, 3, padding=1),
            nn.Sigmoid(),
        )

    def forward(self, wave):
        real, imag = self.f_helper.stft(wave)
        mask = self.generator(real.hypot(imag).log1p())
        return self.f_helper.istft(real * mask, imag * mask)

    def training_step(self, batch, batch_idx):
        return (self(batch[0]) - batch[1]).abs().mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.generator.parameters(), self.hparams.lr)
