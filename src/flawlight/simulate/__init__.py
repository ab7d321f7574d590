"""Simulated CT scans and melt-pool data, whose defects are known exactly."""

from flawlight.simulate.parts import PartKind, part_drawing
from flawlight.simulate.phantom import Simulation, simulate_scan
from flawlight.simulate.scanner import Scanner

__all__ = ["PartKind", "Scanner", "Simulation", "part_drawing", "simulate_scan"]
