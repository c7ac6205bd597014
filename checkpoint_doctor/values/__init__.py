"""Work on values, in bounded blocks. Importing anything here imports NumPy."""
