"""Where a build's samples may hide a fault."""

from collections import defaultdict
from collections.abc import Mapping

from flawlight.meltpool.grid.keeping import Kept

_MANY = 20  # dark cells


def missing_layers(layers: Mapping[int, Kept]) -> list[int]:
    """Return the numbers between the first and the last of `layers` that have no sample."""
    numbers = range(min(layers), max(layers) + 1)
    return [number for number in numbers if number not in layers or layers[number].is_empty]


def doubts(layers: Mapping[int, Kept]) -> dict[str, str]:
    """Return a warning for each way in which a build's samples may hide a fault.

    Args:
        layers: The gridded layers by their numbers, in order.

    Returns:
        The warnings, which name their layers. Each is under a key that stays the same as the build grows.
    """
    worked = defaultdict(list)
    for number, layer in layers.items():
        for laser in layer.levels:
            worked[laser].append(number)
    causes = {
        "Nothing was melted or recorded in {}.": missing_layers(layers),
        "A laser that works before and after has no lit samples in {}. Look for a missing file or a fault.": [
            number
            for number, layer in layers.items()
            if layer.levels
            and any(at[0] < number < at[-1] and laser not in layer.levels for laser, at in worked.items())
        ],
        "Dark tracks with nothing melted below them were taken as jumps of the laser in {}. They may be a "
        "failed melt. Record the laser's power to tell which.": [
            number for number, layer in layers.items() if layer.dark >= _MANY
        ],
        "The rows do not follow the laser's path in {}, so a failed melt cannot be told from a jump of the "
        "laser, and would be missed. Give rows in time order, or a power column.": [
            number for number, layer in layers.items() if not layer.in_order
        ],
        "The signal never changes in {}, so it cannot show a fault. The sensor may be off or saturated.": [
            number for number, layer in layers.items() if layer.constant is not None
        ],
    }
    return {cause: cause.format(_listed(numbers)) for cause, numbers in causes.items() if numbers}


def _listed(numbers: list[int]) -> str:
    more = f" and {len(numbers) - 10:,} more" if len(numbers) > 10 else ""
    return f"layer{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:10]))}{more}"
