"""What a PEFT adapter holds, what its config says, and where it belongs in its base."""
