"""Crops of sound material, and the artificial defects that are implanted in them."""
