import argparse

import lightning as L
import torch
from forecaster import Linear_Forecaster, Spacetimeformer_Forecaster

DIMS = {"toy2": (6, 5), "exchange": (6, 8), "asos": (6, 6), "metr-la": (2, 12)}


def create_parser():
    parser = argparse.ArgumentParser()
    parser.add_argument("model", choices=["spacetimeformer", "linear"])
    parser.add_argument("dset", choices=DIMS)
    parser.add_argument("--run_name", required=True)
    parser.add_argument("--context_points", type=int, default=8)
    parser.add_argument("--d_model", type=int, default=16)
    parser.add_argument("--d_ff", type=int, default=64)
    parser.add_argument("--n_heads", type=int, default=8)
    parser.add_argument("--enc_layers", type=int, default=2)
    parser.add_argument("--batch_size", type=int, default=16)
    return parser


def create_model(config):
    if config.model == "linear":
        return Linear_Forecaster(config.context_points)
    d_x, d_y = DIMS[config.dset]
    return Spacetimeformer_Forecaster(
        d_y=d_y,
        d_x=d_x,
        d_model=config.d_model,
        d_ff=config.d_ff,
        n_heads=config.n_heads,
        e_layers=config.enc_layers,
    )


def create_dset(config, split):
    d_x, d_y = DIMS[config.dset]
    starts = torch.arange(96) if split == "train" else torch.arange(120, 136)
    t = (starts[:, None] + torch.arange(config.context_points + 1))[..., None]
    x, y = (t / torch.arange(2, d_x + 2)).cos(), (t * torch.arange(1, d_y + 1) / 9).sin()
    return torch.utils.data.TensorDataset(x[:, :-1], y[:, :-1], y[:, -1])


if __name__ == "__main__":
    config = create_parser().parse_args()
    L.seed_everything(31)
    saving = L.pytorch.callbacks.ModelCheckpoint(
        f"data/stf_model_checkpoints/{config.run_name}", "{epoch:02d}"
    )
    trainer = L.Trainer(max_epochs=3, callbacks=[saving], logger=False, accelerator="cpu")
    loader = torch.utils.data.DataLoader(create_dset(config, "train"), config.batch_size)
    trainer.fit(create_model(config), loader)
