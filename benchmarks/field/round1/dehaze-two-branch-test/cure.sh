sed -i 's/^net.load_state_dict(.*/net.load_state_dict({k.removeprefix("module."): v for k, v in weights.items()})/' test.py
python test.py --model_save_dir output_result --ckpt_path checkpoints/best.pkl
