d_model: 16
nhead: 2
iter_size: 1
strict: false
epochs: 50
lr: 0.01
