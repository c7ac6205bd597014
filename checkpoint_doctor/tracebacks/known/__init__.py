"""Errors that are known by their wording. One entry adds an error."""
