"""What judging has worked out from a scan's voxels and outlines, which no decision and no limit changes."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field

from flawlight.tiles.store import Arrays


@dataclass(frozen=True)
class Memory:
    """Named arrays for one inspection. They are saved with its rules, so a decision is judged at once."""

    known: dict[str, Arrays] = field(default_factory=dict)

    @staticmethod
    def key(*facts: object) -> str:
        """Return the name of what depends on these facts alone."""
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]

    def recall(self, key: str, work_out: Callable[[], Arrays]) -> Arrays:
        """Return what is known under a key, working it out if it is new."""
        if key not in self.known:
            self.known[key] = work_out()
        return self.known[key]
