experiment_name: camels_gru
model: gru
hidden_size: 24
dynamic_inputs: [precipitation, temperature]
