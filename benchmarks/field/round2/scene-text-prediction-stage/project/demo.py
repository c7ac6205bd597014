from pathlib import Path

import numpy as np
import torch
from model import Model
from options import parser
from PIL import Image

parser.add_argument("--image_folder", type=Path, required=True)
parser.add_argument("--saved_model", required=True)
opt = parser.parse_args()
model = torch.nn.DataParallel(Model(opt)).eval()
model.load_state_dict(torch.load(opt.saved_model, map_location="cpu"))
images = [
    Image.open(path).convert("L").resize((48, 16)) for path in sorted(opt.image_folder.iterdir())
]
with torch.no_grad():
    scores = model(torch.tensor(np.stack(images))[:, None] / 255)
print("RESULT", *(f"{word.amax(1).sum():.4f}" for word in scores), f"{scores.std():.4f}")
