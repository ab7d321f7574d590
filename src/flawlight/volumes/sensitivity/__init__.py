"""Step 5: the least that would be called at each place in a scan."""
