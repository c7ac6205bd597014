"""Runs a model on real values."""
