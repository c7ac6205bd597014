dim: 8
heads: 1
patch_size: 8
num_tokens: 60
