import argparse

import torch
from train import Train

parser = argparse.ArgumentParser()
parser.add_argument("--mode", default="train", choices=["train", "test"])
parser.add_argument("--train_continue", default="on", choices=["on", "off"])
parser.add_argument("--scope", default="resnet")
parser.add_argument("--name_data", default="bsd500")
parser.add_argument("--norm", default="bnorm", choices=["bnorm", "inorm"])
parser.add_argument("--dir_checkpoint", default="./checkpoints")
parser.add_argument("--dir_result", default="./results")
parser.add_argument("--nch_ker", type=int, default=8)
parser.add_argument("--num_epoch", type=int, default=90)
parser.add_argument("--num_freq_save", type=int, default=30)
parser.add_argument("--lr_G", type=float, default=0.01)
args = parser.parse_args()

torch.manual_seed(0)
trainer = Train(args)
if args.mode == "train":
    trainer.train()
else:
    trainer.test()
