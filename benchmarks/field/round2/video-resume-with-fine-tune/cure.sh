python train_kinetics.py --resume-epoch 2 --end-epoch 4
