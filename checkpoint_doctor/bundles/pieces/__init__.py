"""The kinds of folder whose files are pieces of one checkpoint, and what they share."""
