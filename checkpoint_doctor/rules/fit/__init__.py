"""Rules about how a file fits its model."""
