"""The hooks that `run` and `watch` put into a program. They gather facts; the doctor judges them.

Nothing here imports torch before the program does, prints, or draws a random number.
"""
