"""Work on a live module in the caller's own process: heal, copy_state and load."""
