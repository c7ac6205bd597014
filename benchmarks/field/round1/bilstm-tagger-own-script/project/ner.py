import argparse
import pickle
from pathlib import Path

import torch
from models import Tagger
from utils import evaluate, read_examples, to_features

parser = argparse.ArgumentParser()
parser.add_argument("--do_train", action="store_true")
parser.add_argument("--do_test", action="store_true")
parser.add_argument("--output_dir", type=Path, required=True)
parser.add_argument("--num_train_epochs", type=int, default=25)
args = parser.parse_args()

examples = read_examples("data/train.txt")
args.output_dir.mkdir(parents=True, exist_ok=True)
mapping = args.output_dir / "label2id.pkl"
if not mapping.exists():
    labels = {tag for example in examples for _, tag in example}
    mapping.write_bytes(pickle.dumps({tag: i for i, tag in enumerate(labels)}))
label2id = pickle.loads(mapping.read_bytes())
model = Tagger(len(label2id))

if args.do_train:
    ids, tags = to_features(examples, label2id)
    optimizer = torch.optim.AdamW(model.parameters(), 0.02)
    for _ in range(args.num_train_epochs):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(ids).mT, tags).backward()
        optimizer.step()
    torch.save(model.state_dict(), args.output_dir / "pytorch_model.bin")
    torch.save(args, args.output_dir / "training_args.bin")
if args.do_test:
    model.load_state_dict(torch.load(args.output_dir / "pytorch_model.bin"))
    evaluate(model, *to_features(read_examples("data/test.txt"), label2id))
