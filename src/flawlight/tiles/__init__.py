"""Work on volumes larger than memory, one tile at a time."""
