import torch
from peft import PeftConfig, PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

adapter = "adapters/tinyllama_lora_norobots"
config = PeftConfig.from_pretrained(adapter)
tokenizer = AutoTokenizer.from_pretrained(adapter)
model = AutoModelForCausalLM.from_pretrained(config.base_model_name_or_path)
model = PeftModel.from_pretrained(model, adapter, adapter_name="norobots")
model = model.merge_and_unload().eval()

prompt = "<|im_start|> <|user|> write a short poem <|assistant|>"
ids = tokenizer(prompt, return_tensors="pt").input_ids
with torch.no_grad():
    out = model(input_ids=ids, labels=ids)
print(f"RESULT {out.loss:.4f} {out.logits[0, -1].max():.4f} {out.logits.norm():.4f}")
