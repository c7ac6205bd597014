import json
from collections import Counter
from pathlib import Path


class Tokenizer:
    def __init__(self, args):
        self.ann = json.loads(Path(args.ann_path).read_text())
        counts = Counter(word for study in self.ann["train"] for word in study["report"].split())
        words = sorted(["<unk>", *(w for w, n in counts.items() if n >= args.threshold)])
        self.token2idx = {word: i for i, word in enumerate(words, 1)}

    def __call__(self, report):
        unknown = self.token2idx["<unk>"]
        return [0, *(self.token2idx.get(word, unknown) for word in report.split()), 0]
