"""Work on values, in bounded blocks. Nearly every module here imports NumPy."""
