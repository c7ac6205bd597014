"""One file for each kind of folder whose pieces are put together as they are read."""
