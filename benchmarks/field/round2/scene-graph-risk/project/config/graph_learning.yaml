data: data/train.pt
model_save_path: pretrained_models/mrgcn_sequence_classification.pt
epochs: 80
learning_rate: 0.02
model_configuration: {num_layers: 2, hidden_dim: 12, num_relations: 3, readout_type: mean, activation: relu}
