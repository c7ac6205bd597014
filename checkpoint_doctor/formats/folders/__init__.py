"""Checkpoints that are kept as folders."""
