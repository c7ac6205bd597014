feat_dim = 16
depth = 1
num_heads = 2
lr = 3e-3
end_epoch = 60
