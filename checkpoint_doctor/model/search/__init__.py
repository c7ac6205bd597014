"""Finds the arguments that a file was trained with, by building the model again until it fits."""
