"""The classes that users hold. They join the detector to its report."""
