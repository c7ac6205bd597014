sed -i '/^model = PeftModel/i model.resize_token_embeddings(len(tokenizer))' merge_loras.py
python merge_loras.py
