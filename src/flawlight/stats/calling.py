"""The probabilities at which a candidate is kept, and at which it is called."""

CALL = 0.5
"""A candidate is called when it is more likely real than not."""

FAINTEST = 0.1
"""The least probability that is measured: many such candidates together can hold a part back."""
