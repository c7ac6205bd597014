"""Checkpoints that were cut between files, with one module for each way of cutting.

Its `recognise` tells whether one file is such a piece, and its `BundleKind` reads the whole folder.
"""
