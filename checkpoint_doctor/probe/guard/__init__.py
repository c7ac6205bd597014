"""Keeps a model's code from changing files. It guards against accidents, not attacks."""
