"""Names the cause of an error from its pasted text alone, without the file or the model."""
