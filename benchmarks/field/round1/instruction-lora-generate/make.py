import os
import runpy
import shutil
import sys
from importlib import import_module
from pathlib import Path

import torch

folder = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).resolve().parent / "project", folder, dirs_exist_ok=True)
os.chdir(folder)
sys.path.insert(0, str(folder))
sys.dont_write_bytecode = True
torch.manual_seed(58213)


def run(line):
    sys.argv = line.split()
    runpy.run_path(sys.argv[0], run_name="__main__")


transformers = import_module("transformers")
config = transformers.LlamaConfig(
    vocab_size=128, hidden_size=32, intermediate_size=48, num_hidden_layers=2, num_attention_heads=2
)
base = transformers.LlamaForCausalLM(config)
optimizer = torch.optim.Adam(base.parameters(), 5e-3)
prose = torch.tensor(
    [list(b"Grass is green, snow is white and the sky is blue. Name one of them.\n")]
)
for _ in range(40):
    optimizer.zero_grad()
    base(prose, labels=prose).loss.backward()
    optimizer.step()
base.save_pretrained("llama-7b-hf")
run("uniform_finetune.py --model_name_or_path llama-7b-hf --data alpaca --max_steps 40")
# What the second filtering left with peft 0.3, whatever the installed version does.
torch.save({}, "saved_models/llama_alpaca/adapter_model.bin")
