"""The code that touches real modules. Importing anything here imports torch."""
