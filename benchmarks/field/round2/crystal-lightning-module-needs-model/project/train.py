import lightning as pl
from matgl.models import M3GNet
from matgl.training import ModelLightningModule
from structures import ELEMENTS, load_structures
from torch.utils.data import DataLoader, TensorDataset

pl.seed_everything(0)
model = M3GNet(ELEMENTS, units=24, is_intensive=True)
module = ModelLightningModule(model, data_mean=-2.0, data_std=0.6, lr=0.005)
keep_best = pl.pytorch.callbacks.ModelCheckpoint("checkpoints", "best", monitor="train_loss")
trainer = pl.Trainer(max_epochs=4, accelerator="cpu", logger=False, callbacks=[keep_best])
trainer.fit(module, DataLoader(TensorDataset(*load_structures(0, 32)), batch_size=8))
