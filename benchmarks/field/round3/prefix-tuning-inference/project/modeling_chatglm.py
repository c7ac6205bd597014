import torch
from torch import nn
from transformers import PretrainedConfig, PreTrainedModel


def encode(text):
    return torch.tensor(list(text.encode()))


class ChatGLMConfig(PretrainedConfig):
    model_type = "chatglm"

    def __init__(self, num_layers=2, hidden_size=16, vocab_size=256, pre_seq_len=None, **kwargs):
        self.num_layers, self.hidden_size = num_layers, hidden_size
        self.vocab_size, self.pre_seq_len = vocab_size, pre_seq_len
        super().__init__(**kwargs)


class PrefixEncoder(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.embedding = nn.Embedding(
            config.pre_seq_len, config.num_layers * config.hidden_size * 2
        )

    def forward(self, tokens):
        return self.embedding(tokens)


class GLMBlock(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.input_layernorm = nn.LayerNorm(width)
        self.query_key_value = nn.Linear(width, 3 * width)
        self.dense = nn.Linear(width, width)

    def forward(self, x, past):
        q, k, v = self.query_key_value(self.input_layernorm(x)).chunk(3, -1)
        k, v = torch.cat([past[:, 0], k]), torch.cat([past[:, 1], v])
        mask = torch.ones(len(q), len(k), dtype=torch.bool).tril(len(past))
        return x + self.dense(nn.functional.scaled_dot_product_attention(q, k, v, mask))


class ChatGLMModel(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(config.vocab_size, config.hidden_size)
        self.layers = nn.ModuleList(GLMBlock(config.hidden_size) for _ in range(config.num_layers))
        self.output_layer = nn.Linear(config.hidden_size, config.vocab_size, bias=False)
        if config.pre_seq_len is not None:
            self.prefix_encoder = PrefixEncoder(config)

    def forward(self, ids):
        x, length = self.embedding(ids), self.config.pre_seq_len or 0
        past = self.prefix_encoder(torch.arange(length)) if length else torch.zeros(0)
        past = past.view(length, len(self.layers), 2, x.shape[-1])
        for i, layer in enumerate(self.layers):
            x = layer(x, past[:, i])
        return self.output_layer(x)


class ChatGLMForConditionalGeneration(PreTrainedModel):
    config_class = ChatGLMConfig
    base_model_prefix = "transformer"

    def __init__(self, config):
        super().__init__(config)
        self.transformer = ChatGLMModel(config)
        self.post_init()

    def forward(self, ids):
        return self.transformer(ids)

    def loss(self, ids):
        return nn.functional.cross_entropy(self(ids[:-1]), ids[1:])
