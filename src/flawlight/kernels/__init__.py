"""Compiled CPU kernels and their adjoints."""
