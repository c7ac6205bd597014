"""Keeps a model's code from files and networks. It guards against accidents, not attacks."""
