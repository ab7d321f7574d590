"""How large a drawing may be, and how much an assembly of repeated parts expands to."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cache

from flawlight.errors import InputError

MOST_FACES = 10_000_000
MOST_BODIES = 100_000
"""Uniting bodies takes about 2 ms for each, so this many take minutes."""

DEEPEST = 64
"""Levels of assemblies within assemblies. Real products have about ten."""


def check_faces(name: object, count: int) -> None:
    """Raise `InputError` if a `count` of triangles is too many for the drawing called `name`."""
    if count > MOST_FACES:
        raise InputError(
            f"{name}: has over {MOST_FACES:,} triangles; export the part alone, with a coarser tolerance"
        )


def check_bodies(name: object, count: int) -> None:
    """Raise `InputError` if a `count` of bodies or beams is too many for the drawing called `name`."""
    if count > MOST_BODIES:
        raise InputError(
            f"{name}: has over {MOST_BODIES:,} bodies or beams; export the part alone, as one united solid"
        )


def expanded(name: object, holds: Mapping[Hashable, Sequence[Hashable]], own: Mapping[Hashable, int]) -> int:
    """Return the largest total that any assembly has once each of its parts is copied into place.

    Args:
        name: The drawing, for a message.
        holds: The parts of each assembly, with one entry for each copy.
        own: What each part counts for by itself. One that is not listed and holds nothing counts for 1.

    Raises:
        InputError: If an assembly holds itself, or assemblies are nested too deeply.
    """

    @cache
    def total(key: Hashable, depth: int) -> int:
        if depth > DEEPEST:
            raise InputError(f"{name}: has an assembly that holds itself, or is over {DEEPEST} levels deep")
        return max(own.get(key, 0) + sum(total(part, depth + 1) for part in holds.get(key, ())), 1)

    return max((total(key, 0) for key in (*holds, *own)), default=0)
