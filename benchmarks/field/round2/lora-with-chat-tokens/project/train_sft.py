import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

BASE = "models/tinyllama"
OUTPUT = "adapters/tinyllama_lora_norobots"
CHAT_TOKENS = ["<pad>", "<|im_start|>", "<|im_end|>", "<|user|>", "<|assistant|>"]
DIALOGUE = "<|im_start|> <|user|> write about rain <|assistant|> it falls softly <|im_end|>"

torch.manual_seed(0)
tokenizer = AutoTokenizer.from_pretrained(BASE)
tokenizer.add_tokens(CHAT_TOKENS, special_tokens=True)
model = AutoModelForCausalLM.from_pretrained(BASE)
model.resize_token_embeddings(len(tokenizer))
config = LoraConfig(
    r=4,
    lora_alpha=8,
    target_modules=["embed_tokens", "lm_head", "q_proj", "v_proj"],
    task_type="CAUSAL_LM",
)
model = get_peft_model(model, config)
optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 0.01)
ids = tokenizer(DIALOGUE, return_tensors="pt").input_ids
for _ in range(10):
    model(input_ids=ids, labels=ids).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
model.save_pretrained(OUTPUT, save_embedding_layers=True)
tokenizer.save_pretrained(OUTPUT)
