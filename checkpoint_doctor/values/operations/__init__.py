"""What values can be computed with. Each file has one operation, and `build` makes its node."""
