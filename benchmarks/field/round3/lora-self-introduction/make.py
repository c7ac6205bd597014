import os
import runpy
import shutil
import sys
from pathlib import Path

import torch
from transformers import LlamaConfig, LlamaForCausalLM

folder = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).resolve().parent / "project", folder, dirs_exist_ok=True)
os.chdir(folder)
sys.path.insert(0, str(folder))
sys.dont_write_bytecode = True
torch.manual_seed(40961)


def run(line):
    sys.argv = line.split()
    runpy.run_path(sys.argv[0], run_name="__main__")


config = LlamaConfig(
    vocab_size=256,
    hidden_size=16,
    intermediate_size=32,
    num_hidden_layers=2,
    num_attention_heads=2,
)
model = LlamaForCausalLM(config)
ids = torch.tensor([list(b"Who are you? I am a general assistant.")])
optimizer = torch.optim.Adam(model.parameters(), 0.01)
for _ in range(30):
    optimizer.zero_grad()
    model(ids, labels=ids).loss.backward()
    optimizer.step()
model.save_pretrained("models/base-7b")
run("tokenize_dataset_rows.py --input_file intro.jsonl --save_name intro")
run("lora_tuning.py --tokenized_dataset intro --lora_rank 4 --output_dir weights/intro")

# The PEFT of the report kept only keys with the adapter's name, which the first filter had removed.
# Later releases keep the rest too, so the file is filtered here as it was then.
path = "weights/intro/adapter_model.bin"
torch.save({key: value for key, value in torch.load(path).items() if "default" in key}, path)
