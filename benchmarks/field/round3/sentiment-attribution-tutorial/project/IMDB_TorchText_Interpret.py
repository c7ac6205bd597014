import random

import imdb
import torch

random.seed(1234)
model = torch.load("models/imdb-model-cnn.pt", weights_only=False)
model.eval()

train, valid = imdb.random_split(imdb.read("train"))
vocab = imdb.Vocab(train)
print("Vocabulary size:", len(vocab.itos))


def interpret_sentence(sentence, steps=20):
    words = sentence.split()
    embedded = model.embedding(torch.tensor([vocab.encode(words)])).detach()
    path = (torch.linspace(0, 1, steps)[:, None, None] * embedded).requires_grad_()
    scores = model.classify(path).sigmoid()
    (gradients,) = torch.autograd.grad(scores.sum(), path)
    attributions = (gradients.mean(0) * embedded[0]).sum(1)[: len(words)]
    print(f"{sentence}: {scores[-1].item():.2f}, mostly from {words[attributions.abs().argmax()]}")


for sentence in "it was a fantastic performance", "best film ever", "it was a horrible movie":
    interpret_sentence(sentence)
ids, labels = vocab.batch(imdb.read("test"))
with torch.no_grad():
    positive = model(ids).sigmoid()
print(f"RESULT {(positive.round() == labels).float().mean():.4f} {positive.mean():.4f}")
