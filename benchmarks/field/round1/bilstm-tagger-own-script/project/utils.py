from pathlib import Path

import torch


def read_examples(path):
    return [
        [line.split("\t") for line in block.splitlines()]
        for block in Path(path).read_text().split("\n\n")
    ]


def to_features(examples, label2id):
    vocab = Path("data/vocab.txt").read_text().split()
    ids = [[vocab.index(word) for word, _ in example] for example in examples]
    return torch.tensor(ids), torch.tensor(
        [[label2id[tag] for _, tag in example] for example in examples]
    )


@torch.no_grad()
def evaluate(model, ids, tags):
    scores = model.eval()(ids)
    accuracy = (scores.argmax(-1) == tags).float().mean()
    print(f"RESULT {accuracy:.4f} {torch.nn.functional.cross_entropy(scores.mT, tags):.4f}")
