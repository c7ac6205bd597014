import torch
from modules.model import ReportModel
from modules.options import parse_args
from modules.tokenizers import Tokenizer

args = parse_args()
tokenizer = Tokenizer(args)
model = ReportModel(args, tokenizer).eval()
model.load_state_dict(torch.load(args.load, map_location="cpu")["state_dict"])
with torch.no_grad():
    print("RESULT", *(f"{loss:.4f}" for loss in model(tokenizer.ann["test"]).mean(1)))
