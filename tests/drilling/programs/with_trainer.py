"""Arguments: a checkpoint, and then `faulty` to start the data over."""

import sys

import torch
import transformers

transformers.set_seed(0)
config = transformers.GPT2Config(vocab_size=32, n_positions=8, n_embd=8, n_layer=1, n_head=1)
rows = [{"input_ids": row, "labels": row} for row in torch.randint(32, (64, 8))]
settings = transformers.TrainingArguments(
    "out",
    max_steps=40,
    save_steps=3,
    per_device_train_batch_size=2,
    gradient_accumulation_steps=2,
    ignore_data_skip="faulty" in sys.argv,
    use_cpu=True,
)
trainer = transformers.Trainer(transformers.GPT2LMHeadModel(config), settings, train_dataset=rows)
trainer.train(resume_from_checkpoint=sys.argv[1] if sys.argv[1:] else None)
