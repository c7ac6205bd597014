import torch
from models import Tagger
from utils import evaluate, read_examples, to_features

examples = read_examples("data/test.txt")
labels = sorted({tag for example in examples for _, tag in example})
label2id = {tag: i for i, tag in enumerate(labels)}

model = Tagger(len(label2id))
model.load_state_dict(torch.load("model/clue/pytorch_model.bin"))
evaluate(model, *to_features(examples, label2id))
