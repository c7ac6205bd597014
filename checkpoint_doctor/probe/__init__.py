"""The code that runs in the user's Python, beside their model.

Another interpreter may run it, where ckpt-doctor is not installed. So it keeps to Python 3.9, the
standard library and torch, imports its own modules relatively, and speaks plain data.
"""
