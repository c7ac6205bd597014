import os
import pickle
import random
import runpy
import shutil
import sys
from pathlib import Path

import torch

folder = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).resolve().parent / "project", folder, dirs_exist_ok=True)
os.chdir(folder)
sys.path.insert(0, str(folder))
sys.dont_write_bytecode = True
torch.manual_seed(58213)


def run(line):
    sys.argv = line.split()
    runpy.run_path(sys.argv[0], run_name="__main__")


lexicon = {
    "O": ["the", "in", "at", "visits", "near"],
    "B-address": ["north", "old", "east"],
    "I-address": ["street", "harbour"],
    "B-company": ["united", "general"],
    "I-company": ["mills", "bank"],
}
dice = random.Random(5)
os.makedirs("data")
for split, count in ("train", 40), ("test", 10):
    sentences = []
    for _ in range(count):
        one, two = dice.sample(["address", "company"], 2)
        tags = ["O", f"B-{one}", f"I-{one}", "O", "O", f"B-{two}", f"I-{two}"]
        sentences.append("\n".join(f"{dice.choice(lexicon[tag])}\t{tag}" for tag in tags))
    Path(f"data/{split}.txt").write_text("\n\n".join(sentences))
Path("data/vocab.txt").write_text("\n".join(word for words in lexicon.values() for word in words))
# One of the orders that a set may give, fixed here so that every build is the same.
order = ["I-company", "O", "B-address", "B-company", "I-address"]
os.makedirs("model/clue")
Path("model/clue/label2id.pkl").write_bytes(pickle.dumps({tag: i for i, tag in enumerate(order)}))
run("ner.py --do_train --output_dir model/clue")
