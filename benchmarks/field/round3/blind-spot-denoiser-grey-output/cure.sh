python main.py --mode test --scope resnet --name_data bsd500 --dir_checkpoint ./checkpoints
