import shutil
import subprocess
import sys
from pathlib import Path

import torch
from transformers import BertConfig

target = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).parent / "project", target, dirs_exist_ok=True)


def python(line):
    subprocess.run([sys.executable, "-B", *line.split()], cwd=target, check=True)


config = BertConfig(
    vocab_size=64,
    hidden_size=16,
    num_hidden_layers=1,
    num_attention_heads=2,
    intermediate_size=32,
    max_position_embeddings=32,
)
config.save_pretrained(target / "pretrained-models/roberta-base-chinese")
python("joint_train.py")
path = target / "checkpoints/1021_jointmodel_stg/checkpoint.pt"
saved = torch.load(path)
for bert in ("switch._bert", "tagger._bert", "generator._lmodel.bert"):
    saved["model"][f"{bert}.embeddings.position_ids"] = torch.arange(32)[None]
torch.save(saved, path)
