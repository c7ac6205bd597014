import argparse
import os

import torch
from modeling_chatglm import ChatGLMConfig, ChatGLMForConditionalGeneration, encode

parser = argparse.ArgumentParser()
parser.add_argument("--pt-checkpoint", help="The checkpoint path")
parser.add_argument("--model", required=True, help="Main model weights")
parser.add_argument("--prompt", default="type#skirt*color#blue")
args = parser.parse_args()

if args.pt_checkpoint:
    config = ChatGLMConfig.from_pretrained(args.model, pre_seq_len=128)
    model = ChatGLMForConditionalGeneration.from_pretrained(args.model, config=config)
    saved = torch.load(os.path.join(args.pt_checkpoint, "pytorch_model.bin"))
    start = "transformer.prefix_encoder."
    prefix = {k.removeprefix(start): v for k, v in saved.items() if k.startswith(start)}
    model.transformer.prefix_encoder.load_state_dict(prefix)
else:
    model = ChatGLMForConditionalGeneration.from_pretrained(args.model)

with torch.no_grad():
    ids = encode(args.prompt)
    best = model.eval()(ids)[-1].log_softmax(0).max(0)
    print(f"RESULT {model.loss(ids):.4f} {best.indices} {best.values:.4f}")
