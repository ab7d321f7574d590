"""Step 3: from a detector's scores to candidates with calibrated probabilities."""
