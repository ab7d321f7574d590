"""Step 4: each defect's size, shape and place."""
