"""Turns a LoRA adapter into steps on the weights of its base."""
