"""Finds and runs the code that defines a model."""
