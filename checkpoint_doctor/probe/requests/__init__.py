"""What the doctor can ask of the worker: one kind of request a file."""
