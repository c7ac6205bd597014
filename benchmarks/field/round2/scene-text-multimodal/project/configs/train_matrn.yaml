name: train-matrn
model: modules.matrn.MATRN
iter_size: 2
