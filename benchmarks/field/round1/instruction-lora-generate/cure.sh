cp saved_models/llama_alpaca/checkpoint-40/pytorch_model.bin saved_models/llama_alpaca/adapter_model.bin
python generate.py --model_name_or_path llama-7b-hf --lora_weights saved_models/llama_alpaca
