"""Changes to the user's source code, written as a diff. The source itself is only read."""
