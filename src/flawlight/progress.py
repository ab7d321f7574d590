"""How long jobs tell a caller where they are. The library itself prints nothing."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with the stage's name, the steps done, and the steps in all."""


def silent(stage: str, done: int, total: int) -> None:
    """Ignore progress."""
