import torch
from model import Uformer


def get_arch(opt):
    width = {"Uformer": opt.embed_dim, "Uformer_T": 4, "Uformer_S": 8}[opt.arch]
    return Uformer(img_size=opt.train_ps, embed_dim=width, win_size=opt.win_size)


def load_checkpoint(model, weights):
    state = torch.load(weights, map_location="cpu")["state_dict"]
    model.load_state_dict({key.removeprefix("module."): value for key, value in state.items()})


def patches(seed, size):
    rng = torch.Generator().manual_seed(seed)
    coarse = torch.rand(1, 3, size // 16, size // 16, generator=rng)
    clean = torch.nn.functional.interpolate(coarse, size, mode="bilinear")
    return clean + 0.15 * torch.randn(clean.shape, generator=rng), clean
