"""The commands as functions: the only layer that orchestrates the others."""
