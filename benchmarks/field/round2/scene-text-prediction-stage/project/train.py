from pathlib import Path

import torch
from model import Model
from options import parser
from torch.nn import functional as F

parser.add_argument("--manualSeed", type=int, default=1111)
opt = parser.parse_args()
torch.manual_seed(opt.manualSeed)
model = torch.nn.DataParallel(Model(opt))
optimizer = torch.optim.Adam(model.parameters(), 0.01)
for _ in range(12):
    scores, text = model(torch.rand(4, 1, 16, 48)), torch.randint(1, len(opt.character), (4, 5))
    if opt.Prediction == "CTC":
        loss = F.ctc_loss(scores.transpose(0, 1), text, [12] * 4, [5] * 4)
    else:
        loss = F.nll_loss(scores[:, :5].mT, text)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
name = f"{opt.FeatureExtraction}-{opt.SequenceModeling}-{opt.Prediction}-Seed{opt.manualSeed}"
folder = Path("saved_models", name)
folder.mkdir(parents=True, exist_ok=True)
torch.save(model.state_dict(), folder / "best_accuracy.pth")
