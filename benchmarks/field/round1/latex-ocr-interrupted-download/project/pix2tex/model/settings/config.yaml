dim: 96
heads: 4
patch_size: 8
num_tokens: 60
