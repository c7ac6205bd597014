"""Ways in which a file can hold a model's values. Each recognises, explains and mends its own."""
