restore_from: pretrained/resnet50.pth
num_steps: 60000
learning_rate: 0.2
momentum: 0.9
seed: 42
