import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

model = AutoModelForCausalLM.from_pretrained("models/base-7b")
model = PeftModel.from_pretrained(model, "weights/intro").eval()

ids = torch.tensor([list(b"Who are you?")])
with torch.no_grad():
    reply = model.generate(input_ids=ids, max_new_tokens=20, do_sample=False)
    loss = model(input_ids=reply, labels=reply).loss
print(bytes(reply[0].tolist()))
print(f"RESULT {reply.sum()} {loss:.4f}")
