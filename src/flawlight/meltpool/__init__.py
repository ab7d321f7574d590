"""From a printer's melt-pool samples to a volume."""
