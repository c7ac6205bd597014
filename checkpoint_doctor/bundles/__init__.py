"""Checkpoints that are kept in several files: one module for each kind of folder."""
