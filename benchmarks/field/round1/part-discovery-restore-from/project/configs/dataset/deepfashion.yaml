name: DeepFashion
num_parts: 4
learning_rate: 0.1
