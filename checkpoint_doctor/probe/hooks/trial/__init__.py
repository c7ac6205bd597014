"""The hooks that only a trial has. Unlike those of `run`, they may seed a program, and stop it."""
