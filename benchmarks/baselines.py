"""The scripts that people write today: python benchmarks/baselines.py NAME PATH [OUT]."""

import os
import sys

import torch


def load(path: str) -> dict[str, torch.Tensor]:
    if path.endswith(".safetensors"):
        from safetensors.torch import load_file

        return load_file(path)
    return torch.load(path, mmap=True)


def list_tensors(path: str) -> None:
    for key, tensor in load(path).items():
        print(key, tuple(tensor.shape), tensor.stride(), tensor.dtype)


def scan(path: str) -> None:
    files = (
        [os.path.join(path, name) for name in os.listdir(path)] if os.path.isdir(path) else [path]
    )
    for file in files:
        print(all(bool(torch.isfinite(tensor).all()) for tensor in load(file).values()))


def fix(path: str, out: str) -> None:
    with open(out, "wb") as file:
        torch.save({key: tensor.contiguous() for key, tensor in load(path).items()}, file)
        file.flush()
        os.fsync(file.fileno())


def convert(path: str, out: str) -> None:
    from safetensors.torch import save_file

    save_file({key: tensor.contiguous() for key, tensor in load(path).items()}, out)
    with open(out, "rb") as file:
        os.fsync(file.fileno())


def gather(path: str, out: str) -> None:
    from deepspeed.utils.zero_to_fp32 import convert_zero_checkpoint_to_fp32_state_dict

    # It writes a folder, which here holds one file.
    convert_zero_checkpoint_to_fp32_state_dict(path, f"{out}.d", safe_serialization=True)
    os.rename(f"{out}.d/model.safetensors", out)
    os.rmdir(f"{out}.d")
    with open(out, "rb") as file:
        os.fsync(file.fileno())


def merge(path: str, out: str) -> None:
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    base = AutoModelForCausalLM.from_pretrained(os.path.join(path, "base"))
    merged = PeftModel.from_pretrained(base, os.path.join(path, "adapter")).merge_and_unload()
    merged.save_pretrained(out)
    for name in os.listdir(out):
        with open(os.path.join(out, name), "rb") as file:
            os.fsync(file.fileno())


def diff(first: str, second: str) -> None:
    before, after = load(first), load(second)
    print([key for key in before if not torch.equal(before[key], after[key])])


def build() -> None:
    from large_model import Llama70B

    with torch.device("meta"):
        print(len(Llama70B().state_dict()))


if __name__ == "__main__":
    jobs = {
        "list": list_tensors,
        "scan": scan,
        "fix": fix,
        "convert": convert,
        "gather": gather,
        "merge": merge,
        "diff": diff,
        "build": build,
    }
    jobs[sys.argv[1]](*sys.argv[2:])
