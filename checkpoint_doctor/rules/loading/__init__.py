"""Rules about opening an intact file."""
