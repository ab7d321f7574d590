"""CT scans of simulated parts, with exact truth."""

from flawlight.simulate.parts import PartKind, part_drawing
from flawlight.simulate.phantom import Simulation, simulate_scan
from flawlight.simulate.scanner import Scanner

__all__ = ["PartKind", "Scanner", "Simulation", "part_drawing", "simulate_scan"]
