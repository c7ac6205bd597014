"""Decides what `fix` changes. It works on the index alone, and writes nothing."""
