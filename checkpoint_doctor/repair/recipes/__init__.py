"""Recipes: a plan as a TOML file, with patterns for its keys, to apply to other checkpoints."""
