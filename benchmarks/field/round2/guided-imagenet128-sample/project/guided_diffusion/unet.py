from torch import nn


class AttentionBlock(nn.Module):
    def __init__(self, channels, heads, new_order):
        super().__init__()
        self.heads, self.new_order = heads, new_order
        self.norm = nn.GroupNorm(2, channels)
        self.qkv = nn.Conv1d(channels, 3 * channels, 1)
        self.proj_out = nn.Conv1d(channels, channels, 1)

    def forward(self, x):
        packed = self.qkv(self.norm(x.flatten(2)))
        if self.new_order:
            q, k, v = packed.unflatten(1, (3, self.heads, -1)).unbind(1)
        else:
            q, k, v = packed.unflatten(1, (self.heads, 3, -1)).unbind(2)
        mixed = nn.functional.scaled_dot_product_attention(q.mT, k.mT, v.mT).mT
        return x + self.proj_out(mixed.flatten(1, 2)).view_as(x)


class UNetModel(nn.Module):
    def __init__(self, args):
        super().__init__()
        width, self.scale_shift = args.num_channels, args.use_scale_shift_norm
        self.time_embed = nn.Linear(1, width)
        self.label_emb = nn.Embedding(3, width) if args.class_cond else None
        self.emb_layers = nn.Sequential(nn.SiLU(), nn.Linear(width, width * (1 + self.scale_shift)))
        self.input_block = nn.Conv2d(3, width, 3, padding=1)
        self.middle_block = AttentionBlock(width, args.num_heads, args.use_new_attention_order)
        self.out = nn.Sequential(nn.SiLU(), nn.Conv2d(width, 3, 3, padding=1))

    def forward(self, x, t, y):
        emb = self.time_embed(t[:, None] / 25)
        if self.label_emb is not None:
            emb = emb + self.label_emb(y)
        emb, h = self.emb_layers(emb)[:, :, None, None], self.input_block(x)
        if self.scale_shift:
            gain, emb = emb.chunk(2, 1)
            h = h * (1 + gain)
        return self.out(self.middle_block(h + emb))
