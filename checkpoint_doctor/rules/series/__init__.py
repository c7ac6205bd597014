"""Rules about a training run, which only `timeline` can apply."""
