import argparse

import torch
from network import NETWORKS, VideoNet
from train.model import Model

parser = argparse.ArgumentParser()
parser.add_argument("--network", choices=NETWORKS, default="RESNET50_3D_GCN_X5")
parser.add_argument("--model-dir", default="exps/models")
parser.add_argument("--fine-tune", type=bool, default=False)
parser.add_argument("--resume-epoch", type=int, default=-1)
parser.add_argument("--end-epoch", type=int, default=100)
parser.add_argument("--lr-base", type=float, default=0.1)
args = parser.parse_args()
torch.manual_seed(1)
model = Model(VideoNet(args.network, num_classes=10), f"{args.model_dir}/kinetics")
base_layers, new_layers = [], []
for name, parameter in model.net.named_parameters():
    slowed = args.fine_tune and not name.startswith("classifier")
    (base_layers if slowed else new_layers).append(parameter)
groups = [{"params": base_layers, "lr_mult": 0.2}, {"params": new_layers, "lr_mult": 1.0}]
optimizer = torch.optim.SGD(groups, args.lr_base, momentum=0.9, nesterov=True)
if args.resume_epoch > 0:
    model.load_checkpoint(args.resume_epoch, optimizer)
model.fit(optimizer, args.lr_base, range(max(args.resume_epoch, 0), args.end_epoch))
