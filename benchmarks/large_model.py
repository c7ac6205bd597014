"""A definition of 70 billion parameters, for `--model`."""

from torch import nn

WIDTH, HIDDEN, KEY_WIDTH, VOCABULARY = 8192, 28672, 1024, 128256


def block() -> nn.Module:
    sizes = {
        "q": (WIDTH, WIDTH),
        "k": (WIDTH, KEY_WIDTH),
        "v": (WIDTH, KEY_WIDTH),
        "o": (WIDTH, WIDTH),
        "gate": (WIDTH, HIDDEN),
        "up": (WIDTH, HIDDEN),
        "down": (HIDDEN, WIDTH),
    }
    linears = {name: nn.Linear(*size, bias=False) for name, size in sizes.items()}
    return nn.ModuleDict({**linears, "norm": nn.RMSNorm(WIDTH), "mlp_norm": nn.RMSNorm(WIDTH)})


class Llama70B(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(block() for _ in range(80))
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)
