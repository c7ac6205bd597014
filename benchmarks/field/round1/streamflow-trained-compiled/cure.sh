sed -i 's/load_state_dict(weights)/load_state_dict({k.removeprefix("_orig_mod."): v for k, v in weights.items()})/' hydrology/tester.py
python run.py evaluate --run-dir runs/camels_lstm
