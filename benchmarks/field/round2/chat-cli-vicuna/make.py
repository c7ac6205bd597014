import os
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


def fit(text, rate, steps):
    ids = torch.tensor([list(text)])
    optimizer = torch.optim.Adam(model.parameters(), rate)
    for _ in range(steps):
        optimizer.zero_grad()
        model(ids, labels=ids).loss.backward()
        optimizer.step()


transformers = import_module("transformers")
config = transformers.LlamaConfig(
    vocab_size=128, hidden_size=32, intermediate_size=48, num_hidden_layers=2, num_attention_heads=2
)
model = transformers.LlamaForCausalLM(config)
fit(b"To say hello is how a talk can begin, and I help when I can.\n", 5e-3, 30)
base = {name: value.clone() for name, value in model.state_dict().items()}
fit(b"USER: hello ASSISTANT: Hello, how can I help?\n", 2e-3, 40)
for name, value in model.state_dict().items():
    value.sub_(base[name])
model.save_pretrained("vicuna-7b-delta-v1.1")
