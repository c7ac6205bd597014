"""Rules about the numbers in tensors."""
