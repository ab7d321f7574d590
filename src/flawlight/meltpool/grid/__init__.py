"""Samples, gridded into a volume."""
