"""Rules about broken containers."""
