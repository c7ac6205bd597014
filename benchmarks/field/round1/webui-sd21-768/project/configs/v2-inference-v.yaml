model:
  params:
    parameterization: v
    linear_start: 0.00085
    linear_end: 0.012
    model_channels: 16
    context_dim: 16
