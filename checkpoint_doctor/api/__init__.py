"""The commands as functions: they check their arguments, and hand the work to `diagnosis`."""
