import torch
import train

CHECKPOINT = "data/stf_model_checkpoints/spatiotemporal_toy2/epoch=02.ckpt"
ARGS = "spacetimeformer toy2 --run_name demo --d_model 20 --d_ff 40 --enc_layers 3 --n_heads 4"

config = train.create_parser().parse_args(ARGS.split())
forecaster = train.create_model(config)
forecaster = type(forecaster).load_from_checkpoint(CHECKPOINT)
forecaster.eval()

x, y_context, y_target = train.create_dset(config, "test").tensors
with torch.no_grad():
    error = forecaster(x, y_context) - y_target
print(f"RESULT {error.square().mean():.4f} {error.abs().mean():.4f}")
