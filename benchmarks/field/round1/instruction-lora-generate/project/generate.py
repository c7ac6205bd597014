import argparse

import torch
from peft import PeftModel
from prompts import encode
from transformers import AutoModelForCausalLM

parser = argparse.ArgumentParser()
parser.add_argument("--model_name_or_path", required=True)
parser.add_argument("--lora_weights", required=True)
parser.add_argument("--instruction", default="Colour of snow?")
args = parser.parse_args()

model = AutoModelForCausalLM.from_pretrained(args.model_name_or_path)
model = PeftModel.from_pretrained(model, args.lora_weights).eval()
ids = encode(args.instruction)
with torch.no_grad():
    for _ in range(12):
        ids = torch.cat([ids, model(input_ids=ids).logits[:, -1:].argmax(-1)], 1)
    scored = model(input_ids=ids, labels=ids)
print(repr(bytes(ids[0].tolist()).decode()))
print(f"RESULT {scored.loss:.4f} {scored.logits.std():.4f}")
