"""Tiny models, saved by the libraries themselves."""

import json
from pathlib import Path

import torch
import transformers

IDS = torch.arange(18).reshape(2, 9) % 17 + 3


def llama(kind=transformers.LlamaForCausalLM, **changes):
    sizes = {
        "vocab_size": 40,
        "hidden_size": 16,
        "intermediate_size": 24,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
    }
    return kind(transformers.LlamaConfig(**sizes | changes)).eval()


def logits(model):
    with torch.no_grad():
        return model.eval()(IDS).logits


def reloaded(folder, kind=transformers.AutoModelForCausalLM):
    """Fail where from_pretrained would make up any weight."""
    model, info = kind.from_pretrained(folder, output_loading_info=True)
    assert not info["missing_keys"]
    return model


def settings(path):
    return json.loads(Path(path).read_text())


def edit(path, **fields):
    Path(path).write_text(json.dumps(settings(path) | fields))


def save_tokenizer(folder, words, added=(), unigram=False):
    import tokenizers

    names = ["vocab", *(f"w{number}é" for number in range(1, words))]
    model = tokenizers.models.WordLevel({name: n for n, name in enumerate(names)}, names[0])
    if unigram:
        model = tokenizers.models.Unigram([(name, -1.0) for name in names], 0)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(model))
    tokenizer.add_tokens(list(added), special_tokens=True)
    tokenizer.save_pretrained(folder)
    return tokenizer
