"""Readers for photographs and sets of them."""
