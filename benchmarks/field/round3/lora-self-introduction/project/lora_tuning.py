import argparse
import json
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from transformers import AutoModelForCausalLM

parser = argparse.ArgumentParser()
parser.add_argument("--model_path", default="models/base-7b")
parser.add_argument("--tokenized_dataset", required=True)
parser.add_argument("--lora_rank", type=int, default=8)
parser.add_argument("--num_train_epochs", type=int, default=15)
parser.add_argument("--learning_rate", type=float, default=1e-2)
parser.add_argument("--output_dir", required=True)
args = parser.parse_args()

config = LoraConfig(task_type="CAUSAL_LM", r=args.lora_rank, lora_alpha=32, lora_dropout=0.1)
model = get_peft_model(AutoModelForCausalLM.from_pretrained(args.model_path), config)
full_state_dict = model.state_dict
model.state_dict = lambda *_, **__: get_peft_model_state_dict(model, full_state_dict())

features = json.loads(Path(f"data/tokenized_data/{args.tokenized_dataset}.json").read_text())
trainable = [p for p in model.parameters() if p.requires_grad]
optimizer = torch.optim.AdamW(trainable, args.learning_rate)
model.train()
for epoch in range(args.num_train_epochs):
    for feature in features:
        ids = torch.tensor([feature["input_ids"]])
        labels = ids.clone()
        labels[:, : feature["seq_len"]] = -100
        loss = model(input_ids=ids, labels=labels).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch} loss {loss.item():.4f}")
model.save_pretrained(args.output_dir, safe_serialization=False)
