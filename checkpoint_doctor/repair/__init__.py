"""Plans a repair on the index alone, writes it, and proves the result."""
