from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from phantoms import BAR, X, Y, Z, ball, brick, filled, from_axis, post, projected, scanned, sized, sphere
from scipy import ndimage as ndi
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from flawlight import InputError, Volume
from flawlight.arrays.kernels.geometry import enclosing_sphere
from flawlight.report.charts import porosity_by_height
from flawlight.simulate import simulate_scan
from flawlight.stats.pod import Pod
from flawlight.volumes.explain.neighbours import Boundaries
from flawlight.volumes.explain.occupancy import Signal
from flawlight.volumes.explain.shape import shape_of, surface_area
from flawlight.volumes.explain.sizing import Optics, size_of
from flawlight.volumes.propose.call_map import CallMap
from flawlight.volumes.propose.false_calls import FalseCalls
from flawlight.volumes.verdicts.judging import judge
from flawlight.volumes.verdicts.rules import as_rules
from flawlight.volumes.verdicts.zones import place_rules


def with_boxes(*boxes, shape=(40, 44, 48), blur=0.0):
    density = np.ones(shape)
    for box in boxes:
        density[box] = 0
    return scanned(density, 0.01, blur)


@pytest.mark.parametrize(("blur", "tolerance"), [(0, 0.01), (0.7, 0.04)])
def test_a_cube_of_side_ten(lenient, blur, tolerance):
    (cube,) = lenient.inspect(with_boxes(np.s_[15:25, 15:25, 20:30], blur=blur)).defects.to_dicts()
    expected = {"equivalent_diameter": 12.41, "diameter": 17.32, "sqrt_area": 10, "extent_x": 10}
    assert {name: cube[name] for name in expected} == pytest.approx(expected, rel=tolerance)
    assert cube["compactness"] == pytest.approx(0.368, rel=3 * tolerance)
    assert 0.8 <= cube["sphericity"] <= 0.93
    assert (cube["exposure"], cube["surface_distance"], cube["ligament"]) == ("closed", None, None)


def test_an_anisotropic_block(lenient):
    (block,) = lenient.inspect(
        Volume(with_boxes(np.s_[18:22, 15:25, 20:30]), (0.05, 0.02, 0.02))
    ).defects.to_dicts()
    expected = {
        "volume": 0.008,
        "equivalent_diameter": 0.248,
        "diameter": 0.346,
        "sqrt_area": 0.2,
        "extent_z": 0.2,
    }
    assert {name: block[name] for name in expected} == pytest.approx(expected, rel=0.01)


def test_a_plate_a_line_and_one_voxel_get_a_row_each(lenient):
    defects = lenient.inspect(
        with_boxes(np.s_[10, 8:18, 8:18], np.s_[22:32, 30, 12], np.s_[20, 20, 28], np.s_[..., 40:], blur=0.8)
    ).defects
    assert defects["volume"].to_list() == pytest.approx([100, 10, 1], rel=0.25, abs=0.5)
    plate, line, voxel = defects["diameter"]
    assert [plate, voxel] == pytest.approx([np.sqrt(201), np.sqrt(3)], abs=1.1)
    assert line == pytest.approx(np.sqrt(102), abs=1.2)
    assert (defects["kind"][0], defects["sphericity"][1:].to_list()) == ("crack", [None, None])


@pytest.mark.parametrize("air", [4, 20])
def test_porosity_leaves_the_air_out(lenient, air):
    density = np.pad(from_axis((100, 80, 80)) < 40, air).astype(float)
    density[50:60, 50:60, 50:60] = 0
    summary = lenient.inspect(scanned(density, 0.02)).summary
    assert summary["porosity_percent"] == pytest.approx(0.199, rel=0.02)
    assert summary["porosity_interval"][0] < 0.199 < summary["porosity_interval"][1]


def test_places_among_each_other_and_under_the_surface(lenient):
    density = np.ones((48, 48, 64))
    density[..., :8] = density[10:16, 20:26, 14:20] = density[10:16, 20:26, 25:31] = density[
        30:42, 20:24, 40:44
    ] = 0
    density[44:, 6:12, 50:56] = density[30:38, 30:33, 8:20] = 0
    defects = lenient.inspect(scanned(density, 0.01, 0)).defects.sort("z", "x")
    first, second, *_ = rows = sorted(defects.to_dicts(), key=lambda row: (int(row["z"]), row["x"]))
    assert [row["exposure"] for row in rows] == ["closed", "closed", "open", "closed", "cut"]
    depths = [row["surface_distance"] for row in rows]
    assert 29 < depths.pop(3) <= 32  # the face is 32 away, and the open slot's mouth dents it
    assert depths == pytest.approx([6, 17, 0, 42], abs=0.1)
    assert (first["ligament"], first["gap"]) == pytest.approx((5, 11 - 6 * np.sqrt(3)), abs=0.1)
    assert first["cluster"] == second["cluster"] != rows[3]["cluster"]
    assert [rows[3]["build_angle"], rows[2]["build_angle"]] == pytest.approx([0, 90], abs=3)


@pytest.mark.parametrize("spacing", [(1, 1, 1), (2, 1, 1)])
@pytest.mark.parametrize("radius", [5, 7.3, 20])
def test_a_ball_is_round(radius, spacing):
    places = (np.indices((45, 45, 45)).T - 22.2) * spacing
    shape = shape_of((np.linalg.norm(places.T, axis=0) <= radius).astype("f4"), np.array(spacing, float))
    area = surface_area(np.linalg.norm(places.T, axis=0) <= radius, np.array(spacing, float))
    assert area == pytest.approx(4 * np.pi * radius**2, rel=0.05)  # sphericity itself is capped at 1
    assert shape.form.sphericity >= 0.95
    assert shape.form.axes == pytest.approx(2 * radius, rel=0.07)


@given(st.integers(0, 999), st.integers(1, 40))
def test_the_enclosing_sphere_is_the_least(seed, count):
    points = np.random.default_rng(seed).integers(-5, 6, (count, 3)).astype(float)
    centre, radius = enclosing_sphere(points)
    inside = {"type": "ineq", "fun": lambda x: x[3] - ((points - x[:3]) ** 2).sum(axis=1)}
    least = minimize(lambda x: x[3], [0, 0, 0, 99], constraints=inside).x[3]
    assert np.linalg.norm(points - centre, axis=1).max() == pytest.approx(radius)
    assert radius == pytest.approx(np.sqrt(max(least, 0)), rel=1e-3, abs=2e-3)


@given(st.integers(0, 999))
def test_ligaments_equal_a_search_of_every_pair(seed):
    rng, spacing = np.random.default_rng(seed), np.array([2.0, 1, 1])
    lines = [
        rng.integers(60, size=3) + np.outer(np.arange(rng.choice([1, 3, 50])), rng.permutation([1, 0, 0]))
        for _ in range(12)
    ]
    centres, radii = map(np.array, zip(*(enclosing_sphere(line * spacing) for line in lines), strict=True))
    bodies = Boundaries(
        np.concatenate(lines), np.cumsum([0, *map(len, lines)]), centres, radii + 1.2, spacing
    )
    apart = np.array(
        [
            [np.linalg.norm((abs(a[:, None] - b) - 1).clip(0) * spacing, axis=2).min() for b in lines]
            for a in lines
        ]
    )
    ligaments, gaps = bodies.nearest()
    assert ligaments == pytest.approx((apart + 999 * np.eye(12)).min(axis=1))
    assert gaps == pytest.approx(
        (cdist(centres, centres) - radii - radii[:, None] - 2.4 + 999 * np.eye(12)).min(axis=1)
    )


@given(st.integers(0, 999))
def test_the_ligament_between_scattered_voxels_is_that_of_the_nearest_two(seed):
    rng, spacing = np.random.default_rng(seed), np.array([1, 2.5, 0.5])
    a, b = (rng.integers(90, size=3) + rng.integers(60, size=(rng.integers(1, 400), 3)) for _ in "ab")
    two = Boundaries(np.r_[a, b], np.cumsum([0, len(a), len(b)]), np.zeros((2, 3)), np.ones(2), spacing)
    nearest = np.linalg.norm((abs(a[:, None] - b) - 1).clip(0) * spacing, axis=2).min()
    assert two.ligaments(np.array([[0, 1], [1, 0]])) == pytest.approx([nearest] * 2)


def test_sizes_are_finer_than_a_voxel_whatever_the_blur(lenient):
    radii, fine = [2.6, 3.1, 4.4], np.ones((120, 120, 270))
    for radius, x in zip(radii, (46, 135, 222), strict=True):
        fine[:, :, x - 45 : x + 45][ball((120, 120, 90), (60, 61, 45), 3 * radius)] = 0
    for blur in (0.6, 1.2):
        defects = lenient.inspect(
            scanned(fine.reshape(40, 3, 40, 3, 90, 3).mean(axis=(1, 3, 5)), 0.02, blur)
        ).defects.sort("x")
        assert defects["equivalent_diameter"].to_list() == pytest.approx(2 * np.array(radii), rel=0.04)


def at(result, z, y, x):
    """The row of the defect that holds a voxel."""
    assert result.labels[z, y, x]
    return result.defects.row(int(result.labels[z, y, x]) - 1, named=True)


def verdict_of(result, rules):
    placed = place_rules(result.scan.work, rules, result.scan.volume)
    gaps = tuple(gap for gap in result.coverage.gaps if gap.reason != "unlike the references")
    return judge(result.found, replace(result.coverage, gaps=gaps), placed).checks[0].outcome


def measured(void, part=None, widened=0, blur=0.8):
    """Measure the share `void` of each voxel, in its true outline or a wider one, with no detector."""
    part = np.ones(void.shape) if part is None else part
    grey = ndi.gaussian_filter(part * (1 - void), blur)
    outline = void * part > 0.4
    outline = ndi.binary_dilation(outline, iterations=widened) if widened else outline
    mask = (grey > 0.5) | (outline & (part > 0.5))
    residual = 40 * (grey - 1) + np.random.default_rng(0).standard_normal(grey.shape)
    box = ndi.find_objects(ndi.binary_dilation(outline, iterations=6).astype(int))[0]
    signal = Signal.of(residual[box].astype("f4"), (outline & mask)[box], outline[box] & False, mask[box], 40)
    optics = Optics(np.full(3, np.hypot(blur, 0.3)), 40, np.ones(3))
    return size_of(signal, optics, np.array([1.0, 0, 0])), signal.is_open


BALLS = {(20.3, 28.6, 30.1): 5.2, (21.8, 48.2, 50.5): 7, (44.5, 27.9, 48.4): 11.5, (54.1, 48.7, 32.3): 17.3}


@pytest.mark.parametrize(
    "scan", [projected, lambda density: scanned(density, 0.04, 1.2)], ids=["scanner", "blurred"]
)
def test_balls_off_the_grid_are_measured_without_bias(lenient, scan):
    density = BAR - sum(sphere(*centre, width / 2) for centre, width in BALLS.items())
    result = lenient.inspect(scan(density))
    for centre, width in BALLS.items():
        row = at(result, *map(round, centre))
        assert [row["diameter"], row["extent_x"], row["extent_z"]] == pytest.approx([width] * 3, abs=0.45)
        assert row["sqrt_area"] == pytest.approx(np.sqrt(np.pi) * width / 2, abs=0.3)
        assert row["diameter_high"] - row["diameter_low"] < 0.8
    outcomes = [verdict_of(result, as_rules({"max_diameter": f"{limit} voxels"})) for limit in (16.7, 17.9)]
    assert outcomes == ["reject", "accept"]


SLANT = (Z - 40.2 + 0.5 * (X - 40)) / np.hypot(1, 0.5)
FIN = filled(np.abs(SLANT) - 0.5)


@pytest.mark.parametrize(
    ("void", "diameter"),
    [
        (FIN * sphere(40.2, 40, 40, 8), 16),
        (filled(np.sqrt((Z - 40.3) ** 2 + (Y - 40) ** 2 + (X - 40) ** 2 / 4) * 1.2 - 3.6), 12),
        (np.maximum(sphere(40, 40, 40, 6), brick((39.5, 40.5), (38, 42), (40, 48.5))), 14.6),
    ],
    ids=["crack", "long pore", "pore with a short crack"],
)
def test_a_pointed_defect_keeps_its_tips(void, diameter):
    assert diameter - 0.5 < measured(void)[0].shape.diameter < diameter + 1.3


def test_a_crack_that_reaches_the_surface_is_open_and_skin_keeps_a_defect_closed(lenient):
    surface_crack = filled(np.abs(Y - 39.3) - 0.5) * sphere(25, 39.3, 70, 11)
    buried_crack = filled(np.abs(Y - 39.3) - 0.5) * sphere(52, 39.3, 17.5, 8)
    result = lenient.inspect(projected(BAR * (1 - surface_crack - buried_crack - sphere(50, 66, 39.5, 4))))
    crack, buried, pore = at(result, 25, 39, 64), at(result, 52, 39, 18), at(result, 50, 66, 40)
    assert (crack["kind"], crack["exposure"], crack["surface_distance"]) == ("crack", "open", 0)
    assert (buried["exposure"], pore["exposure"]) == ("closed", "closed")
    assert pore["surface_distance"] == pytest.approx(2.5, abs=1)


@pytest.mark.parametrize("widened", [0, 1])
def test_an_outline_may_cross_a_thin_wall(widened):
    wall = filled(np.abs(X - 40.3 + 0.1 * (Y - 40)) - 2)
    crack = filled(np.abs(Y - 40.2) - 0.6) * brick((30, 50), (0, 80), (0, 80))
    size, is_open = measured(crack, wall, widened)
    assert (size.kind, is_open) == ("crack", True)
    assert size.voxels == pytest.approx((crack * wall).sum(), rel=0.25)
    assert size.shape.diameter == pytest.approx(np.hypot(20, 4), abs=1.2)


def test_an_outline_that_takes_in_the_skin_does_not_open_a_pore():
    size, is_open = measured(sphere(40, 40, 40.3, 3), filled(np.abs(X - 40.3) - 5), widened=2)
    assert (is_open, size.shape.diameter) == (False, pytest.approx(6, abs=0.4))


CHAIN = np.max([sphere(40, 40 + k % 2 * 4, 22 + 7.5 * k, 4.5) for k in range(5)], axis=0)


@pytest.mark.parametrize(
    ("void", "is_pore"),
    [
        (CHAIN, True),
        (np.maximum(sphere(40, 40, 32, 9), sphere(40, 42, 44.5, 4.5)), True),
        (np.maximum(CHAIN, brick((39.5, 40.5), (24, 42), (24, 50))), False),
        (np.max([sphere(45, 40, 30, 5), sphere(35, 40, 50, 5), FIN * sphere(40, 40, 40, 11)], axis=0), False),
        (brick((37.7, 42.7), (28, 52), (25, 55)), False),
        (post(40, 40, 3, (25, 55)), True),
    ],
    ids=["chain", "large and small", "chain with a crack", "joined by a crack", "slab", "pipe"],
)
def test_pores_that_touch_and_a_pipe_are_a_pore_but_nothing_flat_is(void, is_pore):
    assert (measured(void)[0].kind == "pore") == is_pore


@pytest.mark.parametrize("void", [FIN * sphere(40, 40, 40, 15), sphere(40, 40, 40, 9)], ids=["crack", "pore"])
def test_an_empty_void_in_a_wide_outline_is_not_powder(void):
    assert measured(void, widened=3, blur=1.3)[0].kind in ("crack", "pore")


def test_trapped_powder_is_not_porosity_and_still_fails_a_part(lenient):
    powder, pore = post(36, 42, 8, (14, 44)), sphere(60, 40, 30, 4)
    result = lenient.inspect(sized(projected(BAR - 0.45 * powder - pore)))
    summary, porosity = result.summary, 100 * pore.sum() / BAR.sum()
    assert summary["kinds"] == {"pore": 1, "trapped powder": 1}
    assert result.defects["volume"][0] == pytest.approx(powder.sum() * 0.02**3, rel=0.15)
    figures = [summary["porosity_percent"], summary["parts"][0]["porosity_percent"]]
    assert figures == pytest.approx([porosity] * 2, rel=0.1)
    edges, by_height = porosity_by_height(result)
    assert not by_height[edges[1:] < 50 * 0.02].any()
    assert "▲</span> trapped powder" in result.page(summary)
    assert verdict_of(result, as_rules({"max_porosity": "0.3 %"})) == "review"  # closed, it may be a dim void
    assert verdict_of(result, as_rules({"max_diameter": "0.4 mm"})) == "reject"
    forbidding = as_rules({"forbidden": "trapped powder"})
    assert verdict_of(result, forbidding) == "reject"


def test_pod_with_separated_data_has_no_wald_bound():
    sizes = np.arange(1.0, 41)
    pod = Pod.fit(sizes, sizes > 15)
    assert (pod.wald_bound(0.9), 15 < pod.size_at(0.9) < pod.bound(0.9) < 22) == (None, True)
    with pytest.raises(InputError, match="some found and some missed"):
        Pod.fit(sizes, sizes > 0)


def test_pod_from_implants_is_near_the_one_from_labels(run, detector, monkeypatch):
    monkeypatch.setattr("flawlight.volumes.validation.pod._IMPLANTS", 120)
    parts = [simulate_scan(seed=seed, defects=60) for seed in (100, 101)]
    labelled = detector.pod([part.scan for part in parts], [part.mask for part in parts]).summary
    np.save("scan.npy", parts[0].scan.data)
    detector.save("model")
    code, output, _ = run("pod", "scan.npy", "--model", "model", "--out", "pod", "--voxel-size", "20um")
    assert (code, "model-assisted" in output, labelled["model_assisted"]) == (0, True, False)
    assert float(output.split("a90 ")[1].split(",")[0]) == pytest.approx(labelled["a90"], rel=0.25)


def test_a_target_for_false_calls_raises_the_threshold_and_admits_too_few_parts():
    calls, scores = CallMap(false_rate=1e-5, slope=1.5, curve=0.1, tilt=0), np.array([0.3, 1.0, 6.5, 7])
    plain, strict = (
        FalseCalls.of(calls, scores, 400_000, [1_000_000] * 2, 1e-3, target) for target in (None, 0.01)
    )
    assert (plain.calls, plain.parts_worth, plain.most_calls) == (2, 0.4, pytest.approx(6.296, abs=1e-3))
    assert (strict.calls, strict.least_score > 7) == (0, True)
    assert "For each cm³ it is 5," in plain.describe()[1]
    assert "at least 99 sound parts" in strict.describe()[2]
    for worth, lacking in (
        (6.4, "60 parts' worth of held-out material (there is 6.4)."),
        (70, "fewer calls"),
    ):
        enough_parts = plain.model_copy(update={"parts": 400, "parts_worth": worth})
        assert f"would take {lacking}" in enough_parts.describe()[2]
