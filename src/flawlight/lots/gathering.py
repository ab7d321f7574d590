"""From scored images to a lot's evidence and its pictures."""

import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import measure

from flawlight.errors import readable
from flawlight.images.looks import CROPS, crop_box
from flawlight.images.outlines import Flaw
from flawlight.images.scoring import Scored, mask_of
from flawlight.lots.evidence import Evidence, Outline, Shot, Spot
from flawlight.lots.gallery import PICTURED, heat_colours, histogram
from flawlight.progress import Progress
from flawlight.tiles.packs import Packer
from flawlight.volumes.verdicts.rules import Rules

KEPT = 2000
"""The most images whose pictures a lot keeps for its review, which take up to about 300 MB."""

_LABEL_SIDE = 256  # pixels, at which a mask is traced


def evidence_of(
    scored: Scored, rules: Rules | None, pixel_size: float | None, rows: Iterable[int], facts: dict
) -> Evidence:
    """Return the evidence of some `scored` images, with a second look at those in some `rows`.

    Args:
        scored: The images.
        rules: Those to judge them by.
        pixel_size: In millimetres.
        rows: Those of the images to describe.
        facts: What summary.json is to say of the scores.
    """
    model, shots = scored.model, {row: _shot(scored, row) for row in sorted(rows) if scored.readings[row]}
    nearest = {shot.nearest for shot in shots.values()}
    return Evidence(
        facts=facts | {"review_band": list(model.rule.band)},
        detector=model.recipe.describe(),
        base=readable(str(Path.cwd())),
        pixel_size=pixel_size,
        missed=model.trials.missed(model.rule.band[0]) if model.trials else 0,
        rules=rules.as_given() if rules else None,
        calls=scored.calls.to_dict(as_series=False),
        shapes=[one and one.shape for one in scored.readings],
        doubts={row: one.doubt for row, one in enumerate(scored.readings) if one and one.doubt},
        shots=shots,
        sound_names={at: readable(name) for at, name in enumerate(model.album.names) if at in nearest},
    )


def held_rows(scored: Scored) -> list[int]:
    """Return the rows of the images that are in doubt, or score in the review band or above it."""
    return [row for row in range(len(scored.items)) if scored.rank(row)[0]]


def packed_pictures(scored: Scored, progress: Progress) -> tuple[bytes, list[int]]:
    """Return the pictures of the worst images as a ZIP file, and the rows of those images."""
    count = min(max(PICTURED, len(held_rows(scored))), KEPT)
    rows, packer = sorted(range(len(scored.items)), key=scored.rank, reverse=True)[:count], Packer()
    readings = {row: reading for row in rows if (reading := scored.readings[row])}
    for done, (row, reading) in enumerate(readings.items()):
        progress("Measuring the flaws", done, len(readings))
        for number, picture in enumerate(scored.pictured(row)):
            packer.add_bytes(f"{row}-{number}.jpg", picture)
        if reading.heat is not None:
            colours, file = 255 * heat_colours(reading.heat - scored.model.rule.threshold), io.BytesIO()
            Image.fromarray(colours.round().astype(np.uint8)).save(file, "PNG")
            packer.add_bytes(f"{row}-heat.png", file.getvalue())
    nearest = {reading.nearest for reading in readings.values()}
    for at, picture in enumerate(scored.model.album.pictures):
        if at in nearest:
            packer.add_bytes(f"sound-{at}.jpg", picture)
    scores = scored.calls["score"].drop_nulls().to_numpy()
    packer.add_bytes("histogram.png", histogram(scores, scored.model.rule))
    return packer.finished(), rows


def _shot(scored: Scored, row: int) -> Shot:
    reading, item, look = scored.readings[row], scored.items[row], scored.look(row)
    assert reading
    high = scored.model.rule.band[1]
    # Several places may pass the band only together, and the hottest then answers for the image.
    least = min(high, max((one.score for one in look.flaws), default=high)) if not look.whole else high
    spots = [
        _spot(one, reading.score > high and one.score >= least, reading.shape if at < CROPS else None)
        for at, one in enumerate(look.flaws)
    ]
    mask = mask_of(item, _LABEL_SIDE, _LABEL_SIDE)
    rims = [] if mask is None else measure.find_contours(np.pad(mask, 1), 0.5)
    labelled = [(measure.approximate_polygon(rim, 0.5) - 0.5) * reading.shape / _LABEL_SIDE for rim in rims]
    return Shot(
        shape=reading.shape,
        checksum=reading.checksum,
        spots=spots,
        is_whole=look.whole,
        flawed=item.flawed,
        labelled=[_outline(rim[:, ::-1]) for rim in labelled],
        nearest=reading.nearest,
    )


def _spot(flaw: Flaw, is_sure: bool, shape: tuple[int, int] | None) -> Spot:
    shared = {name: value for name, value in vars(flaw).items() if name in Spot.model_fields}
    crop = shape and crop_box(flaw, shape)
    return Spot(**shared | {"outline": _outline(flaw.outline)}, is_sure=is_sure, crop=crop)


def _outline(corners: np.ndarray) -> Outline:
    return corners.round(1).tolist()
