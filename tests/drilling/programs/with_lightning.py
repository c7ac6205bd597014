"""Arguments: the steps between saves, of 6 in an epoch; a checkpoint; and `faulty` to start the
epoch's data over, as a DataLoader does."""

import sys

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))

    def training_step(self, batch, _):
        return (self.net(batch) - batch).square().mean()

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters())
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 100)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]


class Batches:
    place = 0

    def __len__(self):
        return 6

    def __iter__(self):
        self.place %= 6
        while self.place < 6:
            self.place += 1
            yield torch.arange(16.0).mul(self.place).sin().view(4, 4)

    def state_dict(self):
        return {"place": self.place}

    def load_state_dict(self, state):
        self.place = 0 if "faulty" in sys.argv else state["place"]


every = int(sys.argv[1])
saver = ModelCheckpoint("out", every_n_train_steps=None if every == 6 else every)
trainer = lightning.Trainer(max_epochs=4, callbacks=[saver], logger=False, accelerator="cpu")
batches = Batches()
if every == 6:
    batches = torch.utils.data.DataLoader(list(batches), None)
trainer.fit(Model(), batches, ckpt_path=sys.argv[2] if sys.argv[2:] else None)
