"""Rules that only a configuration turns on."""
