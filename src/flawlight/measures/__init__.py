"""A defect's size, shape and place, from arrays around it."""
