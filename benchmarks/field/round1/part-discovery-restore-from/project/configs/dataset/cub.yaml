name: CUB
num_parts: 4
