import random
from collections import Counter
from pathlib import Path

import torch


def read(split):
    lines = Path(f"data/aclImdb/{split}.tsv").read_text().splitlines()
    return [(line[4:].split(), line.startswith("pos")) for line in lines]


def random_split(examples, ratio=0.7):
    examples, cut = random.sample(examples, len(examples)), int(ratio * len(examples))
    return examples[:cut], examples[cut:]


class Vocab:
    def __init__(self, examples, max_size=25000):
        counts = Counter(word for words, _ in examples for word in words)
        ranked = sorted(counts, key=lambda word: (-counts[word], word))
        self.itos = ["<unk>", "<pad>", *ranked[:max_size]]
        self.stoi = {word: i for i, word in enumerate(self.itos)}

    def encode(self, words, min_len=7):
        return [self.stoi.get(word, 0) for word in words] + [1] * (min_len - len(words))

    def batch(self, examples):
        ids = torch.tensor([self.encode(words) for words, _ in examples])
        return ids, torch.tensor([float(label) for _, label in examples])
