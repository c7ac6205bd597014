import argparse

import torch
from fastchat.conversation import TEMPLATES, template_for
from transformers import AutoModelForCausalLM

parser = argparse.ArgumentParser()
parser.add_argument("--model-path", required=True)
parser.add_argument("--conv-template", choices=TEMPLATES)
parser.add_argument("--message", default="hello")
parser.add_argument("--max-new-tokens", type=int, default=24)
args = parser.parse_args()

model = AutoModelForCausalLM.from_pretrained(args.model_path)
prompt = TEMPLATES[args.conv_template or template_for(args.model_path)].format(args.message)
ids = torch.tensor([list(prompt.encode("ascii"))])
with torch.no_grad():
    for _ in range(args.max_new_tokens):
        logits = model(ids).logits[0, -1]
        ids = torch.cat([ids, logits.argmax().view(1, 1)], 1)
print(repr(bytes(ids[0].tolist()).decode()))
print(f"RESULT {int(ids.sum())} {logits.max():.6f} {logits.std():.6f}")
