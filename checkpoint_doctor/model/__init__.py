"""Models as plain data: from code in a worker process, from a manifest, or from a live module."""
