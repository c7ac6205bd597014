data: data/test.pt
model_load_path: pretrained_models/mrgcn_sequence_classification.pt
seed: 0
model_configuration: {num_layers: 2, hidden_dim: 12, num_relations: 3, readout_type: mean, activation: relu}
