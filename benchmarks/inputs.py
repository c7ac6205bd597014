"""Makes the benchmarks' inputs: python benchmarks/inputs.py NAME PATH."""

import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

WIDTH = 2048
LAYERS = 16


def noise(*shape: int) -> torch.Tensor:
    """Finite values, quickly: random rows, repeated."""
    rows = torch.randn(min(shape[0], 61), *shape[1:]).to(torch.bfloat16)
    return rows[torch.arange(shape[0]) % len(rows)]


def transformer(layers: int) -> dict[str, torch.Tensor]:
    """Each layer has twelve squares of weights, of which three are transposed."""
    state = {}
    for number in range(layers):
        layer = {
            "attn.qkv.weight": noise(WIDTH, 3 * WIDTH).t(),
            "attn.out.weight": noise(WIDTH, WIDTH),
            "mlp.up.weight": noise(4 * WIDTH, WIDTH),
            "mlp.down.weight": noise(WIDTH, 4 * WIDTH),
            "norm.weight": noise(WIDTH) if number % 4 else noise(1).expand(WIDTH),
        }
        state |= {f"layers.{number}.{name}": tensor for name, tensor in layer.items()}
    return state


def unported(layers: int) -> dict[str, torch.Tensor]:
    """The same size, arranged so that port.toml changes every matrix."""
    shapes = {f"attn.{name}.weight": (WIDTH, WIDTH) for name in "qkvo"}
    shapes |= {"mlp.gate_up.weight": (4 * WIDTH, WIDTH), "mlp.down.weight": (4 * WIDTH, WIDTH)}
    shapes |= {"norm.weight": (WIDTH,)}
    return {f"h.{n}.{name}": noise(*shape) for n in range(layers) for name, shape in shapes.items()}


def save_zero(state: dict[str, torch.Tensor], folder: Path, ranks: int = 2) -> None:
    """Write what DeepSpeed saves under ZeRO-3 with Adam, as far as its converter reads it."""
    (folder / "global_step1").mkdir(parents=True)
    (folder / "latest").write_text("global_step1")
    model = {
        "module": {name: torch.empty(0) for name in state},
        "param_shapes": [{name: tensor.shape for name, tensor in state.items()}],
        "buffer_names": [],
        "shared_params": {},
        "global_steps": 1,
    }
    for rank in range(ranks):
        flat = torch.cat([tensor.reshape(ranks, -1)[rank] for tensor in state.values()]).float()
        moments = {"step": torch.tensor(1.0), "exp_avg": flat / 10, "exp_avg_sq": flat.square()}
        zero = {
            "zero_stage": 3,
            "partition_count": ranks,
            "optimizer_state_dict": {"state": {0: moments}, "param_groups": [{"params": [0]}]},
            "fp32_flat_groups": [flat],
        }
        stem = folder / f"global_step1/zero_pp_rank_{rank}_mp_rank_00"
        torch.save(model, f"{stem}_model_states.pt")
        torch.save({"optimizer_state_dict": zero}, f"{stem}_optim_states.pt")


def save_adapted(folder: Path, layers: int) -> None:
    """Write a Llama, and a rank-16 adapter on all of its linear layers."""
    import peft
    import transformers

    config = transformers.LlamaConfig(
        hidden_size=WIDTH, intermediate_size=5632, num_hidden_layers=layers, num_attention_heads=16
    )
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(config)
    # Weights of the usual size. Beside larger ones, bfloat16 would lose the adapter's update.
    state = {name: noise(*tensor.shape) * 0.02 for name, tensor in model.state_dict().items()}
    model.load_state_dict(state, assign=True)
    model.save_pretrained(folder / "base")
    settings = peft.LoraConfig(r=16, target_modules="all-linear", init_lora_weights=False)
    peft.get_peft_model(model, settings).save_pretrained(folder / "adapter")


def make(name: str, path: Path) -> None:
    torch.manual_seed(0)
    if name == "standard":
        torch.save(transformer(LAYERS), path)
    elif name == "unported":
        torch.save(unported(LAYERS), path)
    elif name == "zero":
        save_zero(transformer(5), path)
    elif name == "adapted":
        save_adapted(path, 12)
    elif name == "tenfold":
        torch.save(transformer(10 * LAYERS), path)
    elif name == "safetensors":
        save_file({key: value.contiguous() for key, value in transformer(LAYERS).items()}, path)
    elif name == "many":
        torch.save({f"layers.{n}.weight": torch.randn(4, 4) for n in range(100_000)}, path)
    elif name in ("array2", "array4"):
        state = {"w": noise(8, 8).t(), "history": torch.rand(25_000_000).numpy()}
        torch.save(state, path, pickle_protocol=int(name[-1]))
    elif name == "giant":
        torch.save({"before": noise(8), "w": noise(47_000, 47_000).t(), "after": noise(8)}, path)
    elif name == "folder":
        path.mkdir()
        for number in range(1000):
            torch.save(
                {f"fc{n}.weight": torch.randn(16, 16) for n in range(10)}, path / f"{number}.pt"
            )
    else:
        raise SystemExit(f"There is no input called {name}.")


if __name__ == "__main__":
    make(sys.argv[1], Path(sys.argv[2]))
