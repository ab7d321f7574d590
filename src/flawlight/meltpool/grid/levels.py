"""How far each laser is from its own usual signal, layer by layer."""

from dataclasses import dataclass, field
from statistics import median

_MEMORY = 8  # layers that set the level expected of the next
_PLAY = 0.08  # by which a layer may differ from them, as hatch direction and heat make it
_LASTING = 50  # layers after which a changed level is the usual one


@dataclass
class History:
    """One laser's usual signal in each layer so far.

    Unusual levels are kept apart from the usual ones, so that the return to normal is not a change.

    Examples:
        >>> history = History()
        >>> [history.gain(level) for level in (100, 101, 100, 100, 50, 50, 50, 100)]
        [1.0, 1.0, 1.0, 1.0, 0.5, 0.5, 0.5, 1.0]
    """

    usual: list[float] = field(default_factory=list)
    odd: list[float] = field(default_factory=list)
    former: list[float] = field(default_factory=list)

    def gain(self, level: float) -> float:
        """Record the next layer's `level`, and return how much of its change the layer should keep.

        The gain is 1 if the level is within 8 % of the usual one, or is NaN. From 16 % on, it is the whole
        ratio of the two.
        """
        if level != level:
            return 1.0
        if self.former and abs(_change(level, self.former)) < min(_PLAY, abs(_change(level, self.usual))):
            self.usual, self.former = self.former, []
        change = _change(level, self.usual) if len(self.usual) > 2 else 0.0
        if abs(change) < _PLAY:
            self.usual.append(level)
            self.odd = []
            return 1.0
        self.odd.append(level)
        if len(self.odd) > min(len(self.usual), _LASTING):
            self.former, self.usual, self.odd = self.usual, self.odd, []
        return 1 + change * min(abs(change) / _PLAY - 1, 1)


def _change(level: float, earlier: list[float]) -> float:
    return level / usual - 1 if (usual := median(earlier[-_MEMORY:])) > 0 else 0.0
