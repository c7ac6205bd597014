import torch
from torch import nn


class ReportModel(nn.Module):
    def __init__(self, args, tokenizer):
        super().__init__()
        self.tokenizer = tokenizer
        tgt_vocab = len(tokenizer.token2idx) + 1
        self.att_embed = nn.Linear(args.d_vf, args.d_model)
        self.tgt_embed = nn.Embedding(tgt_vocab, args.d_model)
        self.decoder = nn.TransformerDecoderLayer(args.d_model, 2, 32, batch_first=True)
        self.logit = nn.Linear(args.d_model, tgt_vocab)

    def forward(self, studies):
        ids = torch.tensor([self.tokenizer(study["report"]) for study in studies])
        seeds = torch.tensor([study["id"] for study in studies])
        features = (seeds[:, None, None] * torch.arange(self.att_embed.in_features)).sin()
        mask = nn.Transformer.generate_square_subsequent_mask(ids.shape[1] - 1)
        states = self.decoder(self.tgt_embed(ids[:, :-1]), self.att_embed(features), mask)
        return nn.functional.cross_entropy(self.logit(states).mT, ids[:, 1:], reduction="none")
