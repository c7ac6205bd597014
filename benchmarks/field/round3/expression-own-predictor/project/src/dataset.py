import torch

EXPRESSIONS = ["surprise", "fear", "disgust", "happiness", "sadness", "anger", "neutral"]


def faces(seed, count=28):
    typical = torch.randn(7, 3, 16, 16, generator=torch.Generator().manual_seed(1234))
    labels = torch.arange(count) % len(EXPRESSIONS)
    noise = torch.randn(count, 3, 16, 16, generator=torch.Generator().manual_seed(seed))
    return typical[labels] + noise, labels
