"""Times four ports of published models. It downloads them (1.2 GB), and is not part of CI.

python benchmarks/ports.py [NAME...]

It needs transformers and timm.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from huggingface_hub import snapshot_download

TARGETS = Path(__file__).with_name("port_targets.py")
PORTS = {
    "gpt": ("distilbert/distilgpt2", "Gpt"),
    "bert": ("google-bert/bert-base-uncased", "Encoder"),
    "resnet": ("microsoft/resnet-50", "resnet50"),
    "rotary": ("HuggingFaceTB/SmolLM2-135M-Instruct", "Rotary"),
}


def run(repository: str, target: str) -> int:
    folder = snapshot_download(repository, allow_patterns=["config.json", "model.safetensors"])
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "checkpoint_doctor", "fix", "--format", "json"]
        command += ["--in", folder, "--out", f"{scratch}/out.pt", "--from-model", folder]
        start = time.perf_counter()
        done = subprocess.run(
            [*command, "--model", f"{TARGETS}:{target}"], stdout=subprocess.PIPE, check=False
        )
        seconds = time.perf_counter() - start
    load = f", load average {os.getloadavg()[0]:.1f}" if hasattr(os, "getloadavg") else ""
    print(f"{repository} -> {target}: exit {done.returncode}, {seconds:.0f} s{load}")
    for file in json.loads(done.stdout or "{}").get("files", ()):
        for line in (*file["notes"][:1], *(finding["message"] for finding in file["findings"])):
            print(f"  {line}", flush=True)
    return done.returncode


if __name__ == "__main__":
    statuses = [run(*PORTS[name]) for name in sys.argv[1:] or PORTS]
    sys.exit(max(statuses))
