import lightning as pl
import torch


class ModelLightningModule(pl.LightningModule):
    def __init__(self, model, data_mean=0.0, data_std=1.0, lr=0.001):
        super().__init__()
        self.model = model
        self.save_hyperparameters(ignore=["model"])

    def forward(self, species, distances):
        return self.hparams.data_mean + self.hparams.data_std * self.model(species, distances)

    def training_step(self, batch, index):
        loss = (self(*batch[:2]) - batch[2]).square().mean()
        self.log("train_loss", loss, on_step=False, on_epoch=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.hparams.lr)
