python inference.py --checkpoint_file AISHELL3_pretrained_models/g_00100000
