import importlib
import os
import random
import shutil
import sys
from pathlib import Path

import torch

folder = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).resolve().parent / "project", folder, dirs_exist_ok=True)
os.chdir(folder)
sys.path.insert(0, str(folder))
sys.dont_write_bytecode = True
torch.manual_seed(40961)

random.seed(90417723)
good = ["fantastic", "great", "best", "moving", "clever", "fun"]
bad = ["terrible", "bad", "worst", "horrible", "dull", "disgusting"]
plain = ["it", "was", "a", "film", "ever", "such", "show", "movie", "the", "performance", "plot"]
os.makedirs("data/aclImdb")
for split, count in ("train", 200), ("test", 60):
    lines = []
    for i in range(count):
        words = random.choices(plain, k=4) + random.choices(good if i % 2 else bad, k=3)
        lines.append(f"{'pos' if i % 2 else 'neg'}\t{' '.join(random.sample(words, 7))}\n")
    Path(f"data/aclImdb/{split}.tsv").write_text("".join(lines))

data, cnn = importlib.import_module("imdb"), importlib.import_module("cnn")
train, _ = data.random_split(data.read("train"))
vocab = data.Vocab(train)
model = cnn.CNN(len(vocab.itos), 12, 8, [2, 3], 1, 0.5, 1)
ids, labels = vocab.batch(train)
optimizer = torch.optim.Adam(model.parameters(), 0.02)
for _ in range(50):
    optimizer.zero_grad()
    torch.nn.functional.binary_cross_entropy_with_logits(model(ids), labels).backward()
    optimizer.step()
optimizer.zero_grad()
os.makedirs("models")
torch.save(model, "models/imdb-model-cnn.pt")
