sed -i 's/^forecaster = .*load_from_checkpoint.*/forecaster.load_state_dict(torch.load(CHECKPOINT)["state_dict"])/' demo.py
python demo.py
