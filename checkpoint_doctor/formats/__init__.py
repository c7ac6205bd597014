"""One module per format, each turning bytes into an index, and most an index into a blueprint."""
