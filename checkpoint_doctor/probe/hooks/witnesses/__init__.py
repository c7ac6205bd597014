"""Each witness measures one sign of a fault that raises no error, and keeps quiet if in doubt."""
