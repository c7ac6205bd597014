python image_sample.py --model_path models/128x128_diffusion.pt --image_size 128 --class_cond True --num_channels 16 --num_heads 4 --noise_schedule linear --use_scale_shift_norm True
