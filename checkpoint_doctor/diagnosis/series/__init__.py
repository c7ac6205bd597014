"""Follows a training run: finds its checkpoints, orders them, measures and judges them."""
