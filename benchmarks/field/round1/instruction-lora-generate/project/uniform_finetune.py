import argparse
import json
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from prompts import encode
from transformers import AutoModelForCausalLM

TARGETS = {
    "llama": ["q_proj", "v_proj"],
    "bloom": ["query_key_value"],
    "chatglm": ["query_key_value"],
}

parser = argparse.ArgumentParser()
parser.add_argument("--model_type", default="llama", choices=TARGETS)
parser.add_argument("--model_name_or_path", required=True)
parser.add_argument("--data", default="alpaca")
parser.add_argument("--max_steps", type=int, default=1200)
parser.add_argument("--save_steps", type=int, default=20)
args = parser.parse_args()

lora = LoraConfig(
    r=4, lora_alpha=16, target_modules=TARGETS[args.model_type], task_type="CAUSAL_LM"
)
model = get_peft_model(AutoModelForCausalLM.from_pretrained(args.model_name_or_path), lora)
everything = model.state_dict
model.state_dict = lambda *_, **__: get_peft_model_state_dict(model, everything())

rows = json.loads(Path("data", args.data + ".json").read_text())
output_dir = Path("saved_models", f"{args.model_type}_{args.data}")
optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 1e-2)
for step in range(1, args.max_steps + 1):
    ids = encode(**rows[step % len(rows)])
    optimizer.zero_grad()
    model(input_ids=ids, labels=ids).loss.backward()
    optimizer.step()
    if step % args.save_steps == 0:
        place = output_dir / f"checkpoint-{step}"
        place.mkdir(parents=True, exist_ok=True)
        torch.save(model.state_dict(), place / "pytorch_model.bin")
        torch.save(optimizer.state_dict(), place / "optimizer.pt")
        (place / "trainer_state.json").write_text(json.dumps({"global_step": step}))
model.save_pretrained(output_dir, safe_serialization=False)
