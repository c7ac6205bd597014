"""Rules that hold the weights in a folder against the files beside them."""
