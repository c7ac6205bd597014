"""The work of each command: finding checkpoints, and examining, repairing and comparing them."""
