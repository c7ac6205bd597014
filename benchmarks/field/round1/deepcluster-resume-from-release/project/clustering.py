import torch


def kmeans(features, k):
    centres = features[:k]
    for _ in range(3):
        labels = torch.cdist(features, centres).argmin(1)
        members = torch.eye(k)[labels].T
        centres = members @ features / members.sum(1, keepdim=True).clamp(min=1)
    return labels
