"""Where a build's samples may hide a fault."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import groupby

from flawlight.meltpool.grid.keeping import Kept

EMPTY = "Nothing was melted or recorded in "
"""How the warning about missing layers begins."""

_MANY = 20  # dark cells
_NAMED = 10  # layers or runs of them, which keep a warning to a line or two
_RUN = 4  # layers in a row, from which a range is shorter than a list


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
        EMPTY + "{}.": missing_layers(layers),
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
    return {cause: cause.format(name_layers(numbers, _NAMED)) for cause, numbers in causes.items() if numbers}


def name_layers(numbers: list[int], most: int | None = None) -> str:
    """Return layers' numbers in words. Only the first `most` of them or of their runs are named.

    >>> name_layers([3, 4, 7, 8, 9, 10]), name_layers([3, 5, 7], most=2)
    ('layers 3, 4, 7 to 10', 'layers 3, 5 and 1 more')
    """
    runs: list[list[int]] = []
    for _, pairs in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        run = [number for _, number in pairs]
        runs += [run] if len(run) >= _RUN else [[number] for number in run]
    names = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:most]]
    rest = sum(map(len, runs[len(names) :]))
    return f"layer{'s' * (len(numbers) > 1)} {', '.join(names)}{f' and {rest:,} more' * bool(rest)}"
