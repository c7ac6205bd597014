"""Reads a folder of pieces as the whole checkpoint: one module for each kind of folder.

What a single piece looks like, and how its siblings are named, is in `pieces`.
"""
