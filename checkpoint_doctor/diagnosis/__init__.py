"""Finds checkpoints, examines them, compares them, and sums up what the rules said."""
