"""Reads the source and configs of the person's project, and runs none of it."""
