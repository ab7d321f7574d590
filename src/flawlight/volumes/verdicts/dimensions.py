"""Hold the features' sizes, forms and positions against their limits."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from flawlight.io.meshes.mesh import unit
from flawlight.volumes.expected.comparison import Comparison
from flawlight.volumes.expected.datums import DatumFrame, offsets
from flawlight.volumes.expected.gauging import Gauged, gauge, sinking
from flawlight.volumes.nominal.alignment import Alignment
from flawlight.volumes.nominal.forms import KINDS, Form
from flawlight.volumes.nominal.surface import Points
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.verdicts.coverage import Coverage
from flawlight.volumes.verdicts.features import check_suited, face_of
from flawlight.volumes.verdicts.outcomes import Check, Outcome
from flawlight.volumes.verdicts.rules import Feature
from flawlight.volumes.verdicts.zones import WHOLE_PART, PlacedRules

# Half widths of 90 % intervals, in voxels and as a share of the `sinking`, which varies from face to face.
# They were set on seeds 0 to 59 of benchmarks/dimensions.py.
_RADIUS, _PLANE, _CENTRE = (0.014, 0.55), (0.035, 0.57), (0.02, 0.0)
# In blurs. Noise and streaks gave a true plane less than the first in 99 faces of 100 there.
_FORM_ADDED, _FORM_HIDDEN = 0.3, 0.1
_Z = 1.645  # standard errors in such a half width

_SEEN = 0.9  # of a face: an open pore takes less, and so the rest still stands for the face
_GLIMPSED = 0.25  # of a face: a fit to less may be one to another face that lies near it
_ROOM = 4.0  # blurs: the two faces of a thinner wall or slot push each other apart
_LEAST_RADIUS = 2.5  # blurs: below it the correction for the blur is itself wrong by a tenth of a voxel
_SOFTENING = {"second body": "another body lies in the scan", "motion": "the part moved during the scan"}
_OF_FORM = ("flatness", "roundness")


def on_datums(placed: PlacedRules, comparison: Comparison, scan: Scan) -> Comparison:
    """Return a `comparison` in which each part of a `scan` lies on the datums of the `placed` rules.

    A part keeps its best fit if one of them could not be measured.
    """
    if not placed.rules.datums:
        return comparison
    alignments = []
    for number, alignment in enumerate(comparison.design.alignments, 1):
        part = _Part(placed, comparison, number, float(scan.spacing.max()))
        is_found = not any(map(part.flaw, placed.rules.datums))
        alignments.append(replace(alignment, on_datums=part.frame.pose.tolist()) if is_found else alignment)
    design = replace(comparison.design, alignments=tuple(alignments))
    return replace(comparison, design=design, skin=comparison.skin.on_datums(design))


def feature_checks(
    placed: PlacedRules, coverage: Coverage, comparison: Comparison | None, number: int | None
) -> list[Check]:
    """Return the outcome of each characteristic of each feature.

    Args:
        placed: The rules.
        coverage: What was not inspected.
        comparison: The real surface, and where the drawing lies on it.
        number: The part's, in a scan of several.

    Raises:
        InputError: If a feature does not suit the drawing.
    """
    features = placed.rules.features
    checks = [_blank(name, one, rule, number) for name, one in features.items() for rule in one.names]
    if not (checks and comparison and comparison.design.has_frame):
        is_other = coverage.of("another shape") and not comparison
        doubt = (
            "the part does not match its drawing" if is_other else "it needs the part's drawing, from --cad"
        )
        return [replace(check, doubt=doubt) for check in checks]
    part = _Part(placed, comparison, number or 1, float(coverage.scan.spacing.max()))
    check_suited(placed.rules, {name: face.drawn for name, face in part.faces.items()})
    doubts = [text for reason, text in _SOFTENING.items() if coverage.of(reason)]
    if part.alignment.is_symmetric or part.alignment.is_ambiguous:
        doubts = ["the part looks the same in several poses, so this may be another face; give --pose"]
    return [part.checked(check, doubts) for check in checks]


def _blank(name: str, feature: Feature, rule: str, number: int | None) -> Check:
    """Return the check of a characteristic that has not been measured."""
    (least, most), given = feature.span(rule), getattr(feature, rule)
    limit = given.text if least is None else f"{given[0].text} to {given[1].text}"
    settings: dict[str, Any] = {"feature": name, "lower_limit": least, "upper_limit": most}
    settings |= {"to": feature.to} if rule == "distance" else {}
    return Check(
        WHOLE_PART, rule, limit, "review", None, None, None, "mm", [], number, settings, is_measured=False
    )


@dataclass(frozen=True)
class _Part:
    """The features of one part."""

    placed: PlacedRules
    comparison: Comparison
    number: int
    voxel: float

    @property
    def alignment(self) -> Alignment:
        return self.comparison.design.alignments[self.number - 1]

    @property
    def blur(self) -> float:
        return self.comparison.blur * self.voxel

    @cached_property
    def faces(self) -> dict[str, Gauged]:
        return {name: self._gauged(name) for name in self.placed.rules.features}

    def _gauged(self, name: str) -> Gauged:
        rules, memory, design = self.placed.rules, self.placed.memory, self.comparison.design

        def measure() -> dict[str, np.ndarray]:
            face = face_of(rules, name, design.nominal.mesh, design.size)
            return gauge(face, self.comparison, self.number, self.voxel).as_arrays()

        key = memory.key("feature", rules.features[name].place, self.number)
        return Gauged.from_arrays(memory.recall(key, measure))

    @cached_property
    def frame(self) -> DatumFrame:
        design = self.comparison.design
        places, normals = design.nominal.mesh.scattered(500)
        datums = [self.faces[name] for name in self.placed.rules.datums]
        return DatumFrame(datums, self.alignment.best, Points(design.size * places, normals))

    def flaw(self, name: str, of_form: bool = False) -> str:
        """Return why a feature's figures cannot be relied on, if they cannot."""
        face = self.faces[name]
        if np.isnan(face.seen):
            return f"“{name}” is too narrow for this scan, whose blur reaches all of it from its edges"
        if face.seen < _SEEN:
            return f"the scan shows only {int(100 * face.seen)} % of “{name}” where it is drawn"
        if face.room < _ROOM * self.blur or 0 < abs(face.drawn.radius) < _LEAST_RADIUS * self.blur:
            return f"“{name}” is too small, or too near to another face, for this scan's blur"
        if face.stray > 1 - _SEEN and not of_form:
            return f"{100 * face.stray:.0f} % of “{name}” lies far from the rest, and was left out of the fit"
        return ""

    def checked(self, check: Check, doubts: list[str]) -> Check:
        """Return a blank `check` with its figures and its outcome. Any of the `doubts` asks for review."""
        rule, name = check.rule, check.settings["feature"]
        others: dict[str, list] = {
            "distance": [check.settings.get("to")],
            "position": list(self.placed.rules.datums),
        }
        involved = [name, *others.get(rule, ())]
        flaws = [self.flaw(one, rule in _OF_FORM) for one in involved]
        check = replace(check, settings=check.settings | self._as_drawn(rule, involved))
        for one, flaw in zip(involved, flaws, strict=True):
            if not self.faces[one].seen >= _GLIMPSED:
                return replace(check, doubt=flaw)
        value, below, above = self._figure(rule, [self.faces[one] for one in involved])
        value, low, high = (round(float(one), 6) for one in (value, max(value - below, 0), value + above))
        least, most = check.settings["lower_limit"] or 0, check.settings["upper_limit"]
        doubt = next(filter(None, [*doubts, *flaws]), "")
        outcome: Outcome = "review"
        if not doubt and (high < least or low > most):
            outcome = "reject"
        elif not doubt and least <= low and high <= most:
            outcome = "accept"
        return replace(check, outcome=outcome, value=value, low=low, high=high, doubt=doubt, is_measured=True)

    def _as_drawn(self, rule: str, involved: list[str]) -> dict[str, Any]:
        first, *others = (self.faces[one].drawn for one in involved)
        nominal = (
            _distance(first, *others) if rule == "distance" else 2 * abs(first.radius) * (rule == "diameter")
        )
        datums = {"datums": involved[1:]} if rule == "position" else {}
        return {"face": first.kind, "nominal": round(nominal, 6), **datums}

    def _figure(self, rule: str, faces: list[Gauged]) -> tuple[float, float, float]:
        """Return a characteristic of the first face, and by how much it may be less and more."""
        face, *others = faces
        if rule in _OF_FORM:
            # A bow goes on growing through a plane's margins, as the square of its width.
            unseen = face.unevenness * (1 / face.inner - 1) if rule == "flatness" else 0
            return face.unevenness, _FORM_ADDED * self.blur, _FORM_HIDDEN * self.blur + unseen
        if rule == "diameter":
            value, doubt = 2 * abs(face.real.radius), 2 * self._doubt(face, _RADIUS)
        elif rule == "distance":
            value, doubt = _distance(face.real, others[0].real), sum(map(self._doubt, faces))
        else:
            gaps = offsets(face, self.frame.pose).reshape(
                -1, {"plane": 1, "cylinder": 2, "sphere": 3}[face.real.kind]
            )
            # A mark is at the end of its face, where a tilt adds as much again as the face's own shift.
            own, *theirs = (2 * self._doubt(one) for one in faces)
            value = 2 * np.linalg.norm(gaps, axis=1).max()
            doubt = 2 * np.hypot(own, self.frame.doubt_at(face.marks, theirs))
        return value, doubt, doubt

    def _doubt(self, face: Gauged, terms: tuple[float, float] | None = None) -> float:
        """Return the half width for a face's place, or for the figure that has other `terms`."""
        least, share = terms or (_PLANE if face.real.kind == "plane" else _CENTRE)
        systematic = self.voxel * (least + share * sinking(self.comparison.blur))
        return face.leverage * float(np.hypot(systematic, _Z * face.noise))


def _distance(one: Form, other: Form) -> float:
    """Return the distance between two parallel planes, axes or centres, from the middle of each."""
    one, other = sorted((one, other), key=lambda form: KINDS.index(form.kind))
    if one.kind == other.kind:
        one = replace(one, axis=unit(one.axis + np.copysign(1, one.axis @ other.axis) * other.axis))
    return float(np.linalg.norm(one.from_core(other.centre[None])))
