import shutil
import subprocess
import sys
from pathlib import Path

import torch
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from tokenizers.pre_tokenizers import WhitespaceSplit
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

target = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).parent / "project", target, dirs_exist_ok=True)


def python(line):
    subprocess.run([sys.executable, "-B", *line.split()], cwd=target, check=True)


torch.manual_seed(0)
corpus = "write a short poem about rain it falls softly on the quiet roof"
backend = Tokenizer(
    WordLevel({w: i for i, w in enumerate(["<unk>", "<s>", "</s>", *corpus.split()])}, "<unk>")
)
backend.pre_tokenizer = WhitespaceSplit()
tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, unk_token="<unk>")
model = LlamaForCausalLM(
    LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
    )
)
optimizer = torch.optim.Adam(model.parameters(), 0.01)
batch = torch.tensor([tokenizer.encode(corpus)])
for _ in range(8):
    model(batch, labels=batch).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
for part in (model, tokenizer):
    part.save_pretrained(target / "models/tinyllama")
python("train_sft.py")
