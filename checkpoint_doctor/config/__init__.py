"""Configuration files: finding them, reading them, and what they say about one path."""
