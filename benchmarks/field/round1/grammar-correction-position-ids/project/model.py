from torch import nn
from transformers import BertConfig, BertForMaskedLM, BertModel


class TokenHead(nn.Module):
    def __init__(self, config, outputs):
        super().__init__()
        self._bert = BertModel(config, add_pooling_layer=False)
        self._dense = nn.Linear(config.hidden_size, outputs)

    def forward(self, ids):
        return self._dense(self._bert(ids).last_hidden_state)


class Generator(nn.Module):
    def __init__(self, config):
        super().__init__()
        self._lmodel = BertForMaskedLM(config)

    def forward(self, ids):
        return self._lmodel(ids).logits


class JointModel(nn.Module):
    def __init__(self, args):
        super().__init__()
        config = BertConfig.from_pretrained(args.lm_path)
        self.switch = TokenHead(config, args.padding_size)
        self.tagger = TokenHead(config, 3 + args.max_generate)
        self.generator = Generator(config)

    def forward(self, ids):
        return self.switch(ids), self.tagger(ids), self.generator(ids)
