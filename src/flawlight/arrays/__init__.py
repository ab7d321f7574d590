"""Boxes, filters, morphology and robust statistics for (z, y, x) arrays in memory."""
