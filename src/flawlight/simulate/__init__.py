"""CT scans of simulated parts, with exact truth."""

from flawlight.simulate.parts import PartKind
from flawlight.simulate.phantom import Simulation, simulate_scan
from flawlight.simulate.scanner import Scanner

__all__ = ["PartKind", "Scanner", "Simulation", "simulate_scan"]
