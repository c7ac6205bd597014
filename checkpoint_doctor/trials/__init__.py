"""Runs a person's command in a sandbox, with changes, and says what came of it."""
