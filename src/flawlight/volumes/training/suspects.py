"""Places in a training scan that may be real defects, and so must not be taught as sound."""

import numpy as np

from flawlight.arrays.boxes import grown, tiles
from flawlight.arrays.morphology import dilated
from flawlight.tiles.work import TILE
from flawlight.volumes.expected.excess import NOISE_PEAK, REACH, excesses
from flawlight.volumes.scan.scan import ScanView


def find_suspects(piece: ScanView) -> np.ndarray:
    """Return whatever leaves the expected band, with its blur. Rims and rings do not, and are learnt."""
    if piece.scan.suspects:
        return piece.scan.suspects(piece)
    found = np.zeros(piece.shape, bool)
    for box in tiles(piece.shape, TILE):
        outer, inner = grown(box, REACH, piece.shape)
        if (view := piece[outer]).part.any():
            fine, wide = excesses(view, view.levelled())
            found[box] = np.maximum(fine.sigmas, wide.sigmas)[inner] > NOISE_PEAK
    return dilated(found & dilated(piece.part), 2)
