cp configs/v2-inference-v.yaml models/Stable-diffusion/v2-1_768-ema-pruned.yaml
python txt2img.py --ckpt models/Stable-diffusion/v2-1_768-ema-pruned.ckpt --prompt red
