name: pretrain-vision
model: modules.matrn.BaseVision
epochs: 20
