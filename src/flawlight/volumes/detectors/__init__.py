"""Step 2: the detectors, how each is trained, and how it scores a box of a scan."""
