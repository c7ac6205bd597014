"""Rules about what is saved beside the weights, to resume training from."""
