"""The shapes that a config's fields stand for, in the architectures where that is certain.

A field means different things in different architectures, so nothing is assumed of one that is not
listed. A test builds every listed one with transformers, and compares its shapes.
"""

from typing import NamedTuple

# Each axis is a product of fields and numbers.
Axes = tuple[str, ...]


class ModelFamily(NamedTuple):
    model_types: str
    # The field that counts the blocks, and the name of their list.
    depth: str
    stack: str
    # By the ending of a tensor's name.
    shapes: dict[str, Axes]


_DECODER: dict[str, Axes] = {
    "embed_tokens.weight": ("vocab_size", "hidden_size"),
    "lm_head.weight": ("vocab_size", "hidden_size"),
    "input_layernorm.weight": ("hidden_size",),
}
_ATTENTION: dict[str, Axes] = {
    "self_attn.q_proj.weight": ("num_attention_heads*head_dim", "hidden_size"),
    "self_attn.k_proj.weight": ("num_key_value_heads*head_dim", "hidden_size"),
    "self_attn.v_proj.weight": ("num_key_value_heads*head_dim", "hidden_size"),
    "self_attn.o_proj.weight": ("hidden_size", "num_attention_heads*head_dim"),
}
_GATED: dict[str, Axes] = {
    "mlp.gate_proj.weight": ("intermediate_size", "hidden_size"),
    "mlp.up_proj.weight": ("intermediate_size", "hidden_size"),
    "mlp.down_proj.weight": ("hidden_size", "intermediate_size"),
}
_ENCODER: dict[str, Axes] = {
    "intermediate.dense.weight": ("intermediate_size", "hidden_size"),
    "attention.output.dense.weight": ("hidden_size", "hidden_size"),
}
_WORDS: dict[str, Axes] = {
    "word_embeddings.weight": ("vocab_size", "hidden_size"),
    "position_embeddings.weight": ("max_position_embeddings", "hidden_size"),
    "token_type_embeddings.weight": ("type_vocab_size", "hidden_size"),
}

FAMILIES = (
    ModelFamily(
        "arcee cohere cohere2 ernie4_5 exaone4 gemma gemma2 gemma3_text granite llama "
        "ministral ministral3 mistral nemotron olmo olmo2 olmo3 qwen2 qwen3 seed_oss smollm3 "
        "stablelm",
        "num_hidden_layers",
        "layers",
        _DECODER | _ATTENTION | _GATED,
    ),
    ModelFamily(
        "glm glm4 gpt_oss granitemoe mixtral olmoe phi phimoe qwen2_moe qwen3_moe starcoder2",
        "num_hidden_layers",
        "layers",
        _DECODER | _ATTENTION,
    ),
    ModelFamily(
        "phi3",
        "num_hidden_layers",
        "layers",
        _DECODER | {"mlp.gate_up_proj.weight": ("2*intermediate_size", "hidden_size")},
    ),
    ModelFamily(
        "gpt_neox",
        "num_hidden_layers",
        "layers",
        {
            "embed_in.weight": ("vocab_size", "hidden_size"),
            "mlp.dense_h_to_4h.weight": ("intermediate_size", "hidden_size"),
        },
    ),
    ModelFamily(
        "gpt2 gpt_bigcode gptj codegen",
        "n_layer",
        "h",
        {
            "wte.weight": ("vocab_size", "n_embd"),
            "wpe.weight": ("n_positions", "n_embd"),
            "lm_head.weight": ("vocab_size", "n_embd"),
            "ln_1.weight": ("n_embd",),
        },
    ),
    ModelFamily(
        "opt",
        "num_hidden_layers",
        "layers",
        {
            "embed_tokens.weight": ("vocab_size", "word_embed_proj_dim"),
            "fc1.weight": ("ffn_dim", "hidden_size"),
        },
    ),
    ModelFamily(
        "bert camembert data2vec-text ernie roberta xlm-roberta",
        "num_hidden_layers",
        "layer",
        _ENCODER | _WORDS,
    ),
    ModelFamily(
        "beit deberta deberta-v2 deit electra mpnet vit", "num_hidden_layers", "layer", _ENCODER
    ),
    ModelFamily(
        "distilbert",
        "n_layers",
        "layer",
        {
            "word_embeddings.weight": ("vocab_size", "dim"),
            "position_embeddings.weight": ("max_position_embeddings", "dim"),
            "ffn.lin1.weight": ("hidden_dim", "dim"),
        },
    ),
    ModelFamily(
        "modernbert",
        "num_hidden_layers",
        "layers",
        {
            "tok_embeddings.weight": ("vocab_size", "hidden_size"),
            "mlp.Wi.weight": ("2*intermediate_size", "hidden_size"),
        },
    ),
    ModelFamily(
        "mt5 t5 umt5",
        "num_layers",
        "encoder.block",
        {
            "shared.weight": ("vocab_size", "d_model"),
            "SelfAttention.q.weight": ("num_heads*d_kv", "d_model"),
            "DenseReluDense.wo.weight": ("d_model", "d_ff"),
        },
    ),
    ModelFamily(
        "bart m2m_100 mbart pegasus whisper",
        "encoder_layers",
        "encoder.layers",
        {
            "shared.weight": ("vocab_size", "d_model"),
            "decoder.embed_tokens.weight": ("vocab_size", "d_model"),
            "encoder.layers.0.fc1.weight": ("encoder_ffn_dim", "d_model"),
            "decoder.layers.0.fc1.weight": ("decoder_ffn_dim", "d_model"),
        },
    ),
    ModelFamily(
        "hubert wav2vec2 wavlm",
        "num_hidden_layers",
        "encoder.layers",
        {"feed_forward.intermediate_dense.weight": ("intermediate_size", "hidden_size")},
    ),
    ModelFamily(
        "clip_text_model",
        "num_hidden_layers",
        "encoder.layers",
        {
            "token_embedding.weight": ("vocab_size", "hidden_size"),
            "mlp.fc1.weight": ("intermediate_size", "hidden_size"),
        },
    ),
)
FAMILY_OF = {name: family for family in FAMILIES for name in family.model_types.split()}
