"""Names that matching goes by where no fact about the model decides."""

from checkpoint_doctor.core.name_table import Name, NameTable

# Segments that a wrapper puts into keys, with the wrapper.
WRAPPERS = {
    "module": "DataParallel or DistributedDataParallel",
    "_orig_mod": "torch.compile",
    "_fsdp_wrapped_module": "FSDP",
    "_fpw_module": "FSDP",
    "_checkpoint_wrapped_module": "activation checkpointing",
    "_forward_module": "Lightning",
}
# Where a trainer's dict keeps the weights, the likeliest first, with who calls it so.
WEIGHT_ENTRIES = {
    "state_dict": "Lightning, timm, MMEngine",
    "model": "fairseq, Detectron2, torchvision's references",
    "model_state_dict": "torch's tutorial on saving",
    "model_state": "SlowFast",
    "module": "DeepSpeed",
    "net": "pytorch-cifar",
    "weights": "common in scripts",
}
POSITION_TABLES = NameTable(
    Name(r"posit", "position_embeddings.weight", "BERT, CLIP"),
    Name(r"wpe", "wpe.weight", "GPT-2"),
    Name(r"(^|[._])pos(_?emb|_?enc|\.|$)", "pos_embed", "timm's vision transformers"),
    Name(r"(^|[._])pe(_?emb|_?enc|\.|$)", "encoding.pe", "torch's transformer tutorial"),
)
HEADS = NameTable(
    Name(r"head", "lm_head", "timm, transformers' language models"),
    Name(r"classifier", "classifier", "torchvision, transformers"),
    Name(r"logits", "logits", "models ported from TensorFlow"),
)
# The tensors of a pooler or a small perceptron, with a weight and a bias in each layer.
MOST_IN_A_HEAD = 8
# For a manifest that was made from a checkpoint, and so knows no classes.
EMBEDDINGS = NameTable(
    Name(r"emb", "embed_tokens.weight", "Llama, BERT"),
    Name(r"wte", "wte.weight", "GPT-2"),
)
