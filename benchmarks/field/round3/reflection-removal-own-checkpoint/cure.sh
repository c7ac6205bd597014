sed -i 's/load_state_dict(state_dict)/load_state_dict(state_dict["weight"])/' engine.py
python test_sirs.py --inet dsrnet_l --name dsrnet_l_test --hyper --resume --weight_path checkpoints/dsrnet_l/weights/dsrnet_l_latest.pt
