"""One file for each way in which a checkpoint is cut into pieces."""
