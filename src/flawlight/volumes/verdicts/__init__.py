"""Step 5: the rules, what was not inspected, and the verdict."""
