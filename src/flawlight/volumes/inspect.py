"""One inspection, from a scan to its findings."""

import hashlib
import math
import shutil
import uuid
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any, cast

import numpy as np

from flawlight.backends.mixing import Mix
from flawlight.io import Volume
from flawlight.learn import pruned_share
from flawlight.tiles.work import Work
from flawlight.volumes.calls.block_map import BlockMap
from flawlight.volumes.calls.block_scores import error_scores
from flawlight.volumes.calls.calling import Calls, make_calls
from flawlight.volumes.calls.maps import score_scan
from flawlight.volumes.calls.on_backend import MOST_CALLS, check_mix, rescore
from flawlight.volumes.calls.refining import Refined, refine
from flawlight.volumes.detectors.autoencoder import AutoencoderScorer
from flawlight.volumes.detectors.choosing import make_scorer
from flawlight.volumes.measures.defects import number_defects
from flawlight.volumes.measures.depths import surface_distances, surface_points
from flawlight.volumes.measures.optics import find_optics
from flawlight.volumes.measures.table import measure
from flawlight.volumes.model import Model, References
from flawlight.volumes.nominal.cavities import enclosed_cavities, pair_up
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.result import Findings
from flawlight.volumes.scan.extent import find_extent
from flawlight.volumes.scan.prepare import Inputs, read_inputs, survey_scan
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.scan.traits import Traits, differences
from flawlight.volumes.self_teaching import SoundMaterial
from flawlight.volumes.verdicts.coverage import blank_slices, mask_holes, unmasked_share


@dataclass(frozen=True)
class Settings:
    mask: Volume | None = None
    """The user's own part."""
    mix: Mix | None = None
    device: str = "cpu"
    axes: tuple[int, int] = (0, 0)
    """Of the load and of the build."""
    trust_model: bool = False
    """Whether the scan is already known to be like the model's."""


def inspect_volume(volume: Volume, model: Model | Recipe, work: Work, settings: Settings) -> Findings:
    """Inspect with a fitted model, or learn from the scan itself by a recipe."""
    recipe, references = (
        (model.recipe, model.references) if isinstance(model, Model) else (model, References())
    )
    if settings.mix:
        check_mix(settings.mix, recipe)
    inputs = read_inputs(work, volume, settings.mask)
    work = _resumed(work, inputs, volume, model, settings.device)
    scan = survey_scan(work, inputs)
    extent = find_extent(work, "extent", scan)
    air_in_view = extent.voxels < math.prod(scan.shape)
    unlike = (
        differences(Traits.of(work, scan, extent, volume.spacing), references.traits)
        if references.traits and not settings.trust_model
        else []
    )
    unseen = list(volume.warnings) if inputs.is_build else blank_slices(scan, extent, inputs.grey.blank)
    if settings.mask:
        unseen += mask_holes(work, scan, len(references.cavities))
    material = SoundMaterial(scan, extent, recipe, volume.name, fitted=isinstance(model, Model))
    recipe, posterior = (recipe, model.posterior) if isinstance(model, Model) else material.learn(work)

    scan, designed = _without_designed(work, scan, references, volume)
    extent = find_extent(work, "extent-as-designed", scan) if designed else extent
    ready = isinstance(model, Model) and settings.device == "cpu" and not settings.mix
    scorer = cast(Model, model).scorer if ready else make_scorer(posterior, recipe, settings.device)
    raw, work = score_scan(work, scan, scorer), work.titled("Measuring defects")
    found = refine(work, scan, raw)
    # Another scan's calibration would give confident wrong numbers, so an unlike scan gets its own.
    if isinstance(model, Model) and not unlike:
        calibration = model.calibration
    else:
        calibration = material.calibrate(work, scorer, (found.scores, extent.voxels))
    del material
    false_calls = model.false_calls if isinstance(model, Model) else None
    least_score = false_calls.least_score if false_calls else 0
    calls, account = make_calls(found, calibration.calls, extent.voxels, least_score), None
    if settings.mix:
        peaks = found.peaks[calls.called]
        doubtful = peaks[np.argsort(peaks[:, 3])[:MOST_CALLS], :3].astype(int)
        changes, account = rescore(scan, scorer, doubtful, settings.mix, work.progress)
        work = work.under(
            uuid.uuid4().hex
        )  # shots differ from run to run, so nothing is resumed from here on
        found = refine(work, scan, raw, changes)
        calls = make_calls(found, calibration.calls, extent.voxels, least_score)
        account["changed"] = _changed(peaks[:, :3].astype(int), found, calls)

    scores = (
        error_scores(work, scan, cast(AutoencoderScorer, scorer)) if recipe.score == "error" else found.blocks
    )
    block_probability, prevalence = _block_probability(scores, extent.blocks > 0, calibration.blocks)
    optics, surface = (
        find_optics(work, scan, extent, found.regions, found.rows[calls.called]),
        surface_points(work, scan),
    )
    measured = measure(work, scan, found.regions, calls.worth_measuring, optics, volume, settings.axes)
    defects = number_defects(measured, found.regions, surface_distances(work, surface, measured.bodies))
    return Findings(
        scan=volume,
        checksum=inputs.grey.checksum,
        surveyed=scan,
        extent=extent,
        surface=surface,
        optics=optics,
        build_axis=settings.axes[1],
        probabilities=calls.probabilities,
        work=work,
        found=defects,
        least_score=calls.least_score,
        model_checksum=model.checksum if isinstance(model, Model) else None,
        false_calls=false_calls,
        block_scores=scores,
        block_probability=block_probability,
        calibrated_on=calibration.blocks.source,
        expected_defects=float(calls.candidates["probability"].sum()),
        block_prevalence=prevalence,
        designed_cavities=designed,
        air_in_view=air_in_view,
        recipe=recipe,
        pruned_share=pruned_share(posterior) if recipe.method == "laplace" else None,
        references=references.names,
        differences=tuple(unlike),
        unseen=tuple(unseen),
        unmasked_share=unmasked_share(work, scan, extent) if settings.mask else None,
        surface_expected=bool(references.traits) and all(one.clarity for one in references.traits),
        backend=account,
    )


def _resumed(work: Work, inputs: Inputs, volume: Volume, model: Model | Recipe, device: str) -> Work:
    """Finished tiles count only if all that shapes them is unchanged. Any others are deleted."""
    identity = model.checksum if isinstance(model, Model) else model.model_dump_json()
    facts = (
        version("flawlight"),
        inputs.checksums,
        volume.shape,
        str(volume.data.dtype),
        volume.spacing,
        volume.origin,
    )
    key = "run-" + hashlib.sha256(repr((facts, identity, work.tile, device)).encode()).hexdigest()[:16]
    for stale in work.folder.glob("run-*"):
        if stale.name != key:
            shutil.rmtree(stale)
    return work.under(key)


def _without_designed(
    work: Work, scan: Scan, references: References, volume: Volume
) -> tuple[Scan, list[dict[str, Any]]]:
    if not references.cavities:
        return scan, []
    spacing = np.array((volume.spacing or references.spacing) if references.spacing else (1, 1, 1))
    enclosed = enclosed_cavities(work, scan, spacing)
    matched, steps = (
        pair_up(enclosed.outlines, list(references.cavities), spacing.max()),
        np.array(volume.spacing or (1, 1, 1)),
    )
    rows = enclosed.rows[matched]
    diameters = np.cbrt(6 * enclosed.regions.sizes[rows] * steps.prod() / np.pi)
    table = np.c_[(enclosed.centres[matched] * steps + volume.origin)[:, ::-1], diameters]
    described = [
        dict(zip(("x", "y", "z", "equivalent_diameter"), row, strict=True)) for row in table.tolist()
    ]
    designed = enclosed.regions.painted(np.isin(np.arange(len(enclosed.regions)), rows))
    return replace(scan, designed=designed if matched else None), described


def _changed(earlier_peaks: np.ndarray, found: Refined, calls: Calls) -> int:
    """How many calls were lost, and how many gained."""
    now = set((found.rows[calls.called] + 1).tolist())
    before = [found.regions.labels[tuple(map(slice, peak, peak + 1))].item() for peak in earlier_peaks]
    return sum(one not in now for one in before) + len(now.difference(before))


def _block_probability(scores: np.ndarray, in_part: np.ndarray, blocks: BlockMap) -> tuple[np.ndarray, float]:
    """Zero for blocks that hold none of the part. Also gives the prevalence assumed among the others."""
    prevalence = blocks.prevalence_in(scores[in_part])
    return (blocks.probability(scores, prevalence) * in_part).astype(np.float32), prevalence
