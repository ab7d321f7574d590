"""How well a model does: scores against labels, and the probability of detection."""
