"""Names that tell whether an infinity is intended. All are matched in lower case."""

from checkpoint_doctor.core.name_table import Name, NameTable

# These win over the tables below: `mask_token` and `min_weight` are learnt.
LEARNT = NameTable(
    Name(r"weight(?!\w*mask$)", "min_weight", "torch.nn's layers"),
    Name(r"bias$", "upper_bias", "torch.nn's layers"),
    Name(r"token(?!\w*mask$)", "mask_token", "masked autoencoders, BEiT"),
    Name(r"emb(?!\w*mask$)", "mask_embed", "learnt embeddings"),
    Name(r"proj(?!\w*mask$)", "score_proj", "bare projections, as CLIP's text_projection"),
    Name(r"running_(mean|var)", "min_running_mean", "torch.nn.BatchNorm"),
    Name(r"exp_avg", "max_exp_avg_sq", "torch.optim.Adam"),
    Name(r"momentum", "loss_momentum_buffer", "torch.optim.SGD"),
)
# Learnt scalars. They are not records, even inside a module that is named like a metric.
TUNED = NameTable(
    Name(r"alpha|beta|gamma|sigma|tau", "score_head.gamma", "Greek letters from papers"),
    Name(r"temp|scale|gain", "loss_fn.temperature", "contrastive losses, layer scale"),
    Name(r"^[a-z]$", "loss_fn.t", "single letters from papers"),
)
# These hold -inf by design.
MASKS = NameTable(
    Name(r"mask", "attn_mask", "torch.nn.MultiheadAttention's additive masks"),
    Name(r"causal", "causal", "decoders"),
    Name(r"alibi", "alibi", "attention with linear biases"),
    Name(r"attn_bias|attention_bias", "attn_bias", "scaled_dot_product_attention's recipe"),
    Name(r"attn\.bias", "attn.bias", "GPT-2"),
)
LOGARITHMS = NameTable(
    Name(r"(^|_)(log|logits?)(_|$)", "log_probs", "the logarithm of a probability of zero"),
    Name(r"(^|_)priors?(_|$)", "class_prior", "logit adjustment"),
    Name(r"(^|_)transitions?(_|$)", "transitions", "forbidden moves of a CRF or an HMM"),
)


def _word(words: str) -> str:
    return rf"(^|[._])({words})(_|s?$)"


# These hold either infinity by design.
BOUNDS = NameTable(
    Name(_word("min|max"), "min_val", "torch.ao's observers"),
    Name(_word("low|high"), "action_high", "Gymnasium's Box"),
    Name(_word("lower|upper|bound(s|aries)?"), "boundaries", "torch.bucketize, constraints"),
    Name(_word("limits?|thresh(old)?|clip"), "clip_value", "clipping that is switched off"),
    Name(_word("bucket|bin|edge"), "bin_edges", "histograms with open ends"),
)
RECORDS = NameTable(
    Name(r"best", "stopper.best", "early stopping, ReduceLROnPlateau"),
    Name(r"loss|score|metric", "val_loss.value", "a trainer's metrics"),
    Name(r"kth_value|callbacks/", "kth_value", "Lightning's ModelCheckpoint"),
)
