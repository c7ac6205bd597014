"""Rules about what happens when the model runs."""
