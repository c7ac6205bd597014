"""The doctor's side of `run` and `watch`: it judges what the hooks in a program tell it."""
