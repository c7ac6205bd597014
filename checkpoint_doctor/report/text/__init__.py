"""Reports for a terminal, as lines of styled spans."""
