sed -i 's/load_state_dict(params)/load_state_dict({k: v for k, v in params.items() if "position_ids" not in k})/' joint_evaluate.py
python joint_evaluate.py
