"""Times four ports of published models. It downloads them (1.2 GB), and is not part of CI.

python benchmarks/ports.py [NAME...]

The baseline loads both models and runs each once. It needs transformers and timm.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGETS = Path(__file__).with_name("port_targets.py")
PORTS = {
    "gpt": ("distilbert/distilgpt2", "Gpt"),
    "bert": ("google-bert/bert-base-uncased", "Encoder"),
    "resnet": ("microsoft/resnet-50", "resnet50"),
    "rotary": ("HuggingFaceTB/SmolLM2-135M-Instruct", "Rotary"),
}


def load_and_run(folder: str, ported: str, target: str) -> None:
    import port_targets
    import torch
    import transformers

    config = transformers.AutoConfig.from_pretrained(folder)
    old = getattr(transformers, config.architectures[0]).from_pretrained(folder)
    new = getattr(port_targets, target)().eval()
    new.load_state_dict(torch.load(ported))
    is_picture = old.main_input_name == "pixel_values"
    given = torch.rand(2, 3, 224, 224) if is_picture else torch.randint(1000, (2, 16))
    with torch.no_grad():
        old(given), new(given)


def seconds_of(*arguments: str) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], capture_output=True, check=True)
    return time.perf_counter() - started


def compare(repository: str, target: str) -> None:
    from huggingface_hub import snapshot_download

    folder = snapshot_download(repository, allow_patterns=["config.json", "model.safetensors"])
    with tempfile.TemporaryDirectory() as scratch:
        out = f"{scratch}/out.pt"
        files = ["--in", folder, "--out", out]
        models = ["--from-model", folder, "--model", f"{TARGETS}:{target}"]
        ours = seconds_of("-m", "checkpoint_doctor", "fix", *files, *models)
        theirs = seconds_of(__file__, "--baseline", folder, out, target)
    print(f"| {repository} | {ours:.1f} s | {theirs:.1f} s | {ours / theirs:.1f} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--baseline"]:
        load_and_run(*sys.argv[2:])
    else:
        for name in sys.argv[1:] or PORTS:
            compare(*PORTS[name])
