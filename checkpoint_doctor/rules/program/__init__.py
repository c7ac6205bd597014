"""Rules about what a program does. No file shows these faults, so only `run` finds them."""
