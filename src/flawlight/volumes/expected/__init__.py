"""Step 2: what a sound part would look like in this scan."""
