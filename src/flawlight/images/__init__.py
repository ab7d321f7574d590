"""The detectors for photographs."""
