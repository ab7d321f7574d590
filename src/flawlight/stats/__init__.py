"""Scores of an inspection against the truth."""
