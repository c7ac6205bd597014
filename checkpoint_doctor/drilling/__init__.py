"""Interrupts training in a sandbox, resumes it, and names the state that differs first."""
