"""The detector for volumes: surface, implants, learning, tiling and defects."""
