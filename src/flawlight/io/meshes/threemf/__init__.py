"""3MF: its package, its objects, and its lattices of beams."""
