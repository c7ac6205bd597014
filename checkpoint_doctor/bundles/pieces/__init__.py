"""Recognises one file as a piece of a checkpoint, and says which other pieces are absent.

There is one module for each way of cutting. `gathered` reads a folder of such pieces as a whole.
"""
