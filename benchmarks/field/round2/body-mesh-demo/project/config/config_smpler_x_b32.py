feat_dim = 32
depth = 2
num_heads = 4
lr = 1e-3
end_epoch = 60
