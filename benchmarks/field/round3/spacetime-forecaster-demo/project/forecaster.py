import lightning as L
import torch
from torch import nn


class Forecaster(L.LightningModule):
    def training_step(self, batch, _):
        x, y_context, y_target = batch
        return nn.functional.mse_loss(self(x, y_context), y_target)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 5e-3)


class Linear_Forecaster(Forecaster):
    def __init__(self, context_points=8):
        super().__init__()
        self.model = nn.Linear(context_points, 1)

    def forward(self, x, y):
        return self.model(y.mT)[..., 0]


class Spacetimeformer_Forecaster(Forecaster):
    def __init__(self, d_y=1, d_x=4, d_model=32, d_ff=128, n_heads=8, e_layers=2, time_emb_dim=6):
        super().__init__()
        self.x_emb = nn.Linear(d_x, time_emb_dim)
        self.y_emb = nn.Linear(time_emb_dim + 1, d_model)
        self.var_emb = nn.Embedding(d_y, d_model)
        self.encoder = nn.ModuleList(
            nn.TransformerEncoderLayer(d_model, n_heads, d_ff, batch_first=True)
            for _ in range(e_layers)
        )
        self.forecaster = nn.Linear(d_model, 1)

    def forward(self, x, y):
        time = self.x_emb(x).sin()[:, :, None].expand(-1, -1, y.shape[2], -1)
        tokens = self.y_emb(torch.cat([time, y[..., None]], -1)) + self.var_emb.weight
        tokens = tokens.flatten(1, 2)
        for layer in self.encoder:
            tokens = layer(tokens)
        return self.forecaster(tokens[:, -y.shape[2] :])[..., 0]
