"""Reports as one HTML page each, which needs neither a network nor a script."""
