import torch


def encode(instruction, output=""):
    return torch.tensor([list(f"Task: {instruction}\nReply: {output}".encode("ascii"))])
