"""Step 1: find a scan's part, background and noise."""
