import importlib
import os
import runpy
import shutil
import sys
from pathlib import Path

import torch

folder = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).resolve().parent / "project", folder, dirs_exist_ok=True)
os.chdir(folder)
sys.path.insert(0, str(folder))
sys.dont_write_bytecode = True
torch.manual_seed(40961)


def run(line):
    sys.argv = line.split()
    runpy.run_path(sys.argv[0], run_name="__main__")


glm = importlib.import_module("modeling_chatglm")
model = glm.ChatGLMForConditionalGeneration(glm.ChatGLMConfig())
ids = glm.encode("Hello, I am an assistant. How can I help you today?")
optimizer = torch.optim.Adam(model.parameters(), 0.01)
for _ in range(20):
    optimizer.zero_grad()
    model.loss(ids).backward()
    optimizer.step()
model.save_pretrained("chatglm3-6b")
run(
    "finetune.py --model_name_or_path chatglm3-6b --train_file formatted_data/advertise_gen.jsonl"
    " --output_dir output/advertise_gen_pt --max_steps 20 --pre_seq_len 256"
)
