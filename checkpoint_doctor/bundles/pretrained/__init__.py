"""What the configs and the tokenizer in a model folder say about its weights."""
