import sys

import torch
from model.anfl import MEFARG
from PIL import Image
from utils import image_eval

WEIGHTS = "checkpoints/resnet50_first_stage.pth"

net = MEFARG(num_classes=12, backbone="resnet50")
net.load_state_dict(torch.load(WEIGHTS, map_location="cpu"))
net.eval()
with torch.no_grad():
    scores = net(image_eval(Image.open(sys.argv[1]))[None])[0]
print(f"RESULT {scores.sum():.4f} {scores.min():.4f} {scores.max():.4f}")
