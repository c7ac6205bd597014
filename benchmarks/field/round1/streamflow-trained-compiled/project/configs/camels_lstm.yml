experiment_name: camels_lstm
model: lstm
hidden_size: 16
dynamic_inputs: [precipitation, temperature, radiation]
