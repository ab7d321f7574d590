"""Learning and calibrating on the inspected scan itself."""

import json
import math
from functools import cached_property

import numpy as np

from flawlight.errors import InputError
from flawlight.learn import Posterior
from flawlight.learn.posteriors import from_arrays, to_arrays
from flawlight.tiles.store import Arrays
from flawlight.tiles.work import Work
from flawlight.volumes.calls.calibration import Calibration, Calibrator
from flawlight.volumes.detectors.choosing import Scorer, train
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.scan.extent import Extent
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.training.crops import Crop, cut_crops, cut_tiles
from flawlight.volumes.training.pieces import HELD_TILES, TAUGHT_CROPS, pieces
from flawlight.volumes.training.suspects import find_suspects


class SoundMaterial:
    """It is cut only if it is needed, and what is learnt from it is kept for a resumed run."""

    def __init__(self, scan: Scan, extent: Extent, recipe: Recipe, name: str, fitted: bool) -> None:
        self.scan, self.extent, self.recipe, self.name = scan, extent, recipe, name
        self.taught = 1 if fitted else TAUGHT_CROPS  # a fitted model needs only the tiles, to recalibrate

    @cached_property
    def _cut(self) -> tuple[list[Crop], list[Crop]]:
        rng, blocks, tiles = np.random.default_rng(self.recipe.seed), [], []
        for piece, share in pieces(self.scan, self.extent, rng):
            suspects = find_suspects(piece)
            blocks += cut_crops(piece, suspects, math.ceil(share * self.taught), rng)
            tiles += cut_tiles(piece, suspects, math.ceil(share * HELD_TILES), rng)
        if not blocks:
            raise InputError(f"{self.name}: holds too little sound material to learn from or calibrate on")
        return blocks, tiles

    def learn(self, work: Work) -> tuple[Recipe, Posterior]:
        def learnt() -> Arrays:
            recipe, posterior = train(self._cut[0], self.recipe, work.progress)
            self._cut[0].clear()
            return to_arrays(posterior) | {
                "recipe": np.frombuffer(recipe.model_dump_json().encode(), np.uint8)
            }

        arrays = work.once("posterior", learnt)
        return Recipe(**json.loads(arrays.pop("recipe").tobytes())), from_arrays(arrays)

    def calibrate(self, work: Work, scorer: Scorer, candidates: tuple[np.ndarray, int]) -> Calibration:
        def calibrated() -> Arrays:
            calibration = Calibrator(scorer, self.recipe, self._cut[1], work.progress).by_implants(candidates)
            return {"json": np.frombuffer(calibration.model_dump_json().encode(), np.uint8)}

        return Calibration.model_validate_json(work.once("calibration", calibrated)["json"].tobytes())
