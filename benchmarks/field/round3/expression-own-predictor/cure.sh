sed -i 's/load_state_dict(model_state_dict,/load_state_dict(pretrained_state_dict["model_state_dict"],/' predict.py
python predict.py
