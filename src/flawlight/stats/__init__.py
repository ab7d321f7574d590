"""Scores against the truth, thresholds for a false-alarm rate, and the probability of detection."""
