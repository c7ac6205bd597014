import argparse
import json
from pathlib import Path

import torch
from modeling_chatglm import ChatGLMConfig, ChatGLMForConditionalGeneration, encode

parser = argparse.ArgumentParser()
parser.add_argument("--model_name_or_path", required=True)
parser.add_argument("--train_file", type=Path, required=True)
parser.add_argument("--output_dir", type=Path, required=True)
parser.add_argument("--max_steps", type=int, default=1000)
parser.add_argument("--learning_rate", type=float, default=2e-2)
parser.add_argument("--pre_seq_len", type=int)
args = parser.parse_args()
torch.manual_seed(42)

config = ChatGLMConfig.from_pretrained(args.model_name_or_path)
config.pre_seq_len = args.pre_seq_len
model = ChatGLMForConditionalGeneration.from_pretrained(args.model_name_or_path, config=config)
tuned = {k: p for k, p in model.named_parameters() if not args.pre_seq_len or "prefix" in k}
optimizer = torch.optim.AdamW(tuned.values(), args.learning_rate)
rows = [json.loads(line) for line in args.train_file.read_text().splitlines()]
for step in range(args.max_steps):
    row = rows[step % len(rows)]
    optimizer.zero_grad()
    model.loss(encode(row["prompt"] + row["response"])).backward()
    optimizer.step()
folder = args.output_dir / f"checkpoint-{args.max_steps}"
config.save_pretrained(folder)
torch.save({k: p.detach() for k, p in tuned.items()}, folder / "pytorch_model.bin")
